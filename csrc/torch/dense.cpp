#include "torch/dense.h"

#include <ATen/Context.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/mm.h>

#include "common/gpu.h"
#include "kernels/gemm/gemm.h"
#include "torch/operators.h"
#include "torch/typed.h"

namespace gcnrt {
namespace {

using dense::Form;
using dense::Layout;

constexpr int64_t kMostLines = 2'000'000'000;

std::optional<Form> form_of(at::ScalarType type) {
  if (type == at::kBFloat16) return Form::kBFloat16;
  if (type == at::kHalf) return Form::kFloat16;
  if (type != at::kFloat) return std::nullopt;
  const auto precision = at::globalContext().float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL);
  return precision == at::Float32Precision::TF32 ? Form::kTf32 : Form::kFloat32;
}

bool is_matrix(const at::Tensor& matrix) {
  return matrix.layout() == at::kStrided && matrix.dim() == 2 && is_readable(matrix) && matrix.numel() > 0 &&
         std::max(matrix.size(0), matrix.size(1)) <= kMostLines;
}

bool is_like(const at::Tensor& tensor, const at::Tensor& x) {
  return tensor.device() == x.device() && tensor.scalar_type() == x.scalar_type();
}

void check_operands(const at::Tensor& x, const at::Tensor& weight, const TensorEpilogue& epilogue,
                    const OptionalTensor& row_scale) {
  dtype_of(x.scalar_type());
  check_device("x", x, x.device(), "x");
  check_like("weight", weight, x);
  require<RuntimeError>(x.dim() == 2 && weight.dim() == 2 && x.size(1) == weight.size(1), "x has shape ", x.sizes(),
                        " and weight has shape ", weight.sizes(), ", but they must be [rows, in] and [out, in]");
  if (epilogue.bias) check_like("bias", *epilogue.bias, x);
  check_epilogue(epilogue, {x.size(0), weight.size(0)}, x.scalar_type(), x.device(), "x");
  if (row_scale) {
    check_device("row_scale", *row_scale, x.device(), "x");
    require(row_scale->dim() == 1 && row_scale->size(0) == x.size(0), "row_scale has shape ", row_scale->sizes(),
            ", but must have shape [", x.size(0), "]");
  }
}

// addmm takes one term: the bias, which costs cuBLAS nothing, or else the residual. A second pass does the rest.
at::Tensor by_torch(const at::Tensor& x, const at::Tensor& weight, TensorEpilogue rest,
                    const OptionalTensor& row_scale) {
  const OptionalTensor term = std::exchange(rest.bias || row_scale ? rest.bias : rest.residual, std::nullopt);
  at::Tensor y = term && !row_scale ? at::addmm(*term, x, transposed(weight)) : at::mm(x, transposed(weight));
  if (row_scale) y.mul_(row_scale->unsqueeze(1));
  if (row_scale && term) y.add_(*term);
  if (rest.is_empty()) return y;
  y = dense_as(y, y.scalar_type());
  apply_epilogue(y, rest);
  return y;
}

at::Tensor by_plan(const Context& context, const at::Tensor& x, const at::Tensor& weight,
                   const TensorEpilogue& epilogue, const OptionalTensor& row_scale, const dense::Problem& problem,
                   const dense::Plan& plan, bool portable) {
  const dense::Schedule schedule = dense::schedule_for(problem, plan, describe_device(context), portable);
  const at::Tensor y = empty_tensor({problem.rows, problem.columns}, x.scalar_type(), x.device());
  const HeldEpilogue held(epilogue, x.scalar_type());
  const Bytes scales = share_memory(row_scale, at::kFloat);
  dense::Gemm gemm{problem.form,
                   problem.layout,
                   problem.rows,
                   problem.columns,
                   problem.depth,
                   {x.const_data_ptr(), x.stride(0), x.stride(1)},
                   {weight.const_data_ptr(), weight.stride(0), weight.stride(1)},
                   y.mutable_data_ptr(),
                   problem.columns,
                   1,
                   held.view()};
  gemm.epilogue.row_scale = scales.data();
  if (plan.swapped) {
    std::swap(gemm.rows, gemm.columns);
    std::swap(gemm.left, gemm.right);
    std::swap(gemm.out_row_stride, gemm.out_column_stride);
  }
  const auto span =
      !context.begin_span
          ? nullptr
          : context.begin_span(text("gcnrt::linear kernel=hytis rows=", problem.rows, " in=", problem.depth,
                                    " out=", problem.columns, " element_bytes=", x.element_size()));
  if constexpr (kWithCuda) dense::multiply_cuda(context, gemm, schedule, portable);
  return y;
}

// A replay costs the host nothing, and so takes the fastest kernel. A repeatable result may not depend on which it is.
bool is_host_time_dear(const at::Tensor& x) {
  if (!x.is_cuda() || at::globalContext().deterministicAlgorithms()) return false;
  const Scope scope(x.device());
  return !scope.context().recording && !scope.context().tune_now;
}

// A layer's small float32 GEMM, by the kernels that are the quickest to launch. Otherwise nothing.
OptionalTensor by_small_kernels(const at::Tensor& x, const at::Tensor& weight, TensorEpilogue rest) {
  if (x.scalar_type() != at::kFloat || rest.residual || !is_host_time_dear(x)) return std::nullopt;
  const auto problem = dense_problem(x, weight, true);
  if (!problem) return std::nullopt;
  if (problem->layout == Layout::kDeep)
    return rest.is_empty() ? small_outer(transposed(x), transposed(weight)) : std::nullopt;
  const OptionalTensor bias = rest.bias ? OptionalTensor(std::exchange(rest.bias, {})->unsqueeze(0)) : std::nullopt;
  const OptionalTensor y = small_gemm(x, weight, {.transposed = true, .bias = bias});
  if (y) apply_epilogue(*y, rest);
  return y;
}

// With `overwrites`, the epilogue has a residual and no bias. cuBLAS then adds to it in place, which spares a copy.
at::Tensor by_choice(const at::Tensor& x, const at::Tensor& weight, TensorEpilogue epilogue,
                     const OptionalTensor& row_scale, bool portable, bool overwrites = false) {
  if (const auto problem = x.is_cuda() ? dense_problem(x, weight, !epilogue.is_empty() || row_scale) : std::nullopt) {
    const Scope scope(x.device());
    const auto run = [&](const std::optional<dense::Plan>& plan) {
      return plan ? by_plan(scope.context(), x, weight, epilogue, row_scale, *problem, *plan, portable)
                  : by_torch(x, weight, epilogue, row_scale);
    };
    const dense::Choice choice = choose_dense(scope.context(), *problem, portable, std::cref(run));
    if (!choice.uses_library) return run(choice.best->plan);
  }
  if (!overwrites) return by_torch(x, weight, epilogue, row_scale);
  const at::Tensor y = *std::exchange(epilogue.residual, std::nullopt);
  apply_epilogue(y.addmm_(x, transposed(weight)), epilogue);
  return y;
}

at::Tensor by_force(at::Tensor x, at::Tensor weight, const TensorEpilogue& epilogue, const OptionalTensor& row_scale,
                    const LinearOptions& options) {
  require(x.is_cuda() && form_of(x.scalar_type()),
          "the hytis kernel needs float32, bfloat16 or float16 on a GPU, but x "
          "holds torch.",
          c10::getDtypeNames(x.scalar_type()).first, " on ", x.device(), "; use kernel=\"auto\"");
  if (x.numel() == 0 || weight.numel() == 0) return by_torch(x, weight, epilogue, row_scale);  // Nothing to multiply.
  if (!dense_problem(x, weight, true)) x = dense_as(x, x.scalar_type()), weight = dense_as(weight, x.scalar_type());
  const auto problem = dense_problem(x, weight, !epilogue.is_empty() || row_scale);
  require(problem.has_value(), "x has shape ", x.sizes(), " and weight has shape ", weight.sizes(),
          ", but the hytis kernel's limit is ", kMostLines, " for each size; use kernel=\"auto\"");
  const Scope scope(x.device());
  const Device device = describe_device(scope.context());
  if (device.capability < kAmpere)
    throw ValueError(text("the hytis kernel ", needs_capability(kAmpere, device), "; use kernel=\"auto\""));
  const auto best_plan = [&] {
    if (const auto best = choose_dense(scope.context(), *problem, options.portable).best) return best->plan;
    return dense::choose(*problem, device, dense::nominal_profile(*problem, device, options.portable))
        .best.value()
        .plan;
  };
  return by_plan(scope.context(), x, weight, epilogue, row_scale, *problem, options.plan ? *options.plan : best_plan(),
                 options.portable);
}

at::Tensor linear_op(const at::Tensor& x, const at::Tensor& weight, const OptionalTensor& bias,
                     const OptionalTensor& row_scale, std::string_view kernel, bool portable) {
  return linear(x, weight, {bias}, row_scale, {linear_kernel_named(kernel), portable, std::nullopt});
}

at::Tensor finished_linear_op(const at::Tensor& x, const at::Tensor& weight, const OptionalTensor& bias,
                              const OptionalTensor& residual, std::string_view activation) {
  return linear(x, weight, {.bias = bias, .residual = residual, .activation = activation_named(activation)},
                std::nullopt, {});
}

}  // namespace

LinearKernel linear_kernel_named(std::string_view name) {
  if (name == "auto") return LinearKernel::kAuto;
  if (name == "hytis") return LinearKernel::kHytis;
  require(name == "torch", "kernel is '", name, "', but must be one of auto, hytis, torch");
  return LinearKernel::kTorch;
}

at::Tensor transposed(const at::Tensor& matrix) {
  if (matrix.dim() != 2 || matrix.layout() != at::kStrided || matrix._is_zerotensor()) return matrix.t();
  return at::native::as_strided_tensorimpl(matrix, {matrix.size(1), matrix.size(0)},
                                           {matrix.stride(1), matrix.stride(0)});
}

std::optional<dense::Problem> dense_problem(const at::Tensor& x, const at::Tensor& weight, bool has_epilogue) {
  const auto form = form_of(x.scalar_type());
  if (!form || !is_like(weight, x) || !is_matrix(x) || !is_matrix(weight) || x.size(1) != weight.size(1))
    return std::nullopt;
  const bool can_be_deep = is_adjacent(x, 0) && is_adjacent(weight, 0);
  const bool deep = can_be_deep && (!is_adjacent(x, 1) || x.size(0) == 1);
  if (!deep && !is_adjacent(x, 1)) return std::nullopt;

  uint64_t low_bits = kPackBytes | weight.size(0) * x.element_size();
  for (const at::Tensor* matrix : {&x, &weight}) {
    low_bits |= reinterpret_cast<uintptr_t>(matrix->const_data_ptr()) |
                std::max(matrix->stride(0), matrix->stride(1)) * x.element_size();
  }
  return dense::Problem{*form,
                        deep ? Layout::kDeep : Layout::kTall,
                        int(x.size(0)),
                        int(weight.size(0)),
                        int(x.size(1)),
                        int(low_bits & -low_bits),
                        deep && !has_epilogue};
}

dense::Choice choose_dense(const Context& context, const dense::Problem& problem, bool portable,
                           const dense::PlanRunner& run) {
  const Device device = describe_device(context);
  if (device.capability < kAmpere) return {};
  if (portable && device.capability == 90) return {};  // The profile is of Hopper's own instructions.
  const auto profiles = dense::profiles_of(context.device, context.recording == 0);
  if (at::globalContext().deterministicAlgorithms()) return dense::choose(problem, device, profiles->shipped);
  return dense::decide(context, problem, device, profiles->tuned, run);
}

at::Tensor linear(const at::Tensor& x, const at::Tensor& weight, const TensorEpilogue& epilogue,
                  const OptionalTensor& row_scale, const LinearOptions& options) {
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  check_operands(x, weight, epilogue, row_scale);
  if (options.plan || options.kernel == LinearKernel::kHytis) return by_force(x, weight, epilogue, row_scale, options);
  if (options.kernel == LinearKernel::kTorch) return by_torch(x, weight, epilogue, row_scale);
  return by_choice(x, weight, epilogue, row_scale, options.portable);
}

at::Tensor project(const at::Tensor& x, const at::Tensor& weight, const TensorEpilogue& epilogue, bool portable) {
  const OptionalTensor& bias = epilogue.bias;
  const bool plain = x.dim() == 2 && weight.dim() == 2 &&
                     (!bias || (is_like(*bias, x) && bias->dim() == 1 && bias->size(0) == weight.size(0)));
  if (!plain) return by_torch(x, weight, epilogue, std::nullopt);
  if (!epilogue.is_affine()) check_epilogue(epilogue, {x.size(0), weight.size(0)}, x.scalar_type(), x.device(), "x");
  if (const OptionalTensor y = by_small_kernels(x, weight, epilogue)) return *y;
  return by_choice(x, weight, epilogue, std::nullopt, portable);
}

at::Tensor add_projection(const at::Tensor& total, const at::Tensor& x, const at::Tensor& weight,
                          TensorEpilogue epilogue, bool portable) {
  epilogue.residual = total;
  check_operands(x, weight, epilogue, std::nullopt);
  return by_choice(x, weight, epilogue, std::nullopt, portable, !epilogue.bias);
}

TORCH_LIBRARY_FRAGMENT(gcnrt, library) {
  define_operator(
      library, linear_op, Synchronises::kNo,
      "linear(Tensor x, Tensor weight, Tensor? bias, Tensor? row_scale, str kernel, bool portable) -> Tensor");
  define_operator(library, finished_linear_op, Synchronises::kNo,
                  "finished_linear(Tensor x, Tensor weight, Tensor? bias, Tensor? residual, str activation) -> Tensor");
}

}  // namespace gcnrt
