#include "torch/epilogue.h"

#include <ATen/MemoryOverlap.h>

#include "common/errors.h"
#include "common/rows.h"
#include "kernels/gemm/column_sum.h"
#include "torch/bindings.h"
#include "torch/dense.h"

namespace gcnrt {
namespace {

void check_matrix(const char* name, const at::Tensor& tensor, at::IntArrayRef shape, at::ScalarType type,
                  c10::Device device, const char* owner) {
  check_device(name, tensor, device, owner);
  require(tensor.sizes() == shape, name, " has shape ", tensor.sizes(), ", but must have shape ", shape);
  if (tensor.scalar_type() == type) return;
  throw RuntimeError(text(name, " holds torch.", c10::getDtypeNames(tensor.scalar_type()).first,
                          ", but must hold torch.", c10::getDtypeNames(type).first, "; convert it with .to()"));
}

void check_result(const char* name, const at::Tensor& rows) {
  require(rows.layout() == at::kStrided && rows.dim() == 2, name, " must be a dense matrix, but its shape is ",
          rows.sizes(), " and its layout ", rows.layout());
}

bool has_own_column_sum(const at::Tensor& matrix) {
  return kWithCuda && matrix.is_cuda() && matrix.scalar_type() == at::kFloat && matrix.dim() == 2 &&
         matrix.is_contiguous() && matrix.numel() > 0;
}

at::Tensor own_column_sum(const Context& context, const at::Tensor& rows, [[maybe_unused]] const GradientPass* first) {
  const at::Tensor sums = empty_tensor({rows.size(1)}, at::kFloat, rows.device());
  if constexpr (kWithCuda)
    column_sum_cuda(context, rows.const_data_ptr<float>(), rows.size(0), rows.size(1), first,
                    sums.mutable_data_ptr<float>());
  return sums;
}

const Bindings epilogue_bindings([](py::module_& module) {
  module.def("project", project, WithoutGil());
  module.def("apply_epilogue", apply_epilogue, WithoutGil());
  module.def("epilogue_backward", epilogue_backward, WithoutGil());
});

}  // namespace

Activation activation_named(std::string_view name) {
  if (name == "relu") return Activation::kRelu;
  require(name == "none", "activation is '", name, "', but must be none or relu");
  return Activation::kNone;
}

void check_epilogue(const TensorEpilogue& epilogue, at::IntArrayRef shape, at::ScalarType type, c10::Device device,
                    const char* owner) {
  if (const OptionalTensor& bias = epilogue.bias) {
    check_device("bias", *bias, device, owner);
    require(bias->sizes() == shape.slice(1), "bias has shape ", bias->sizes(), ", but must have shape ",
            shape.slice(1));
  }
  if (epilogue.residual) check_matrix("residual", *epilogue.residual, shape, type, device, owner);
  if (epilogue.keep) check_matrix("keep", *epilogue.keep, shape, at::kBool, device, owner);
}

HeldEpilogue::HeldEpilogue(const TensorEpilogue& epilogue, at::ScalarType bias_type) {
  if (epilogue.bias) view_.bias = (bias_ = dense_as(*epilogue.bias, bias_type)).const_data_ptr();
  if (const OptionalTensor& residual = epilogue.residual)
    view_.residual = (residual_ = dense_as(*residual, residual->scalar_type())).const_data_ptr();
  if (epilogue.keep) view_.keep = (keep_ = dense_as(*epilogue.keep, at::kBool)).const_data_ptr();
  view_.activation = epilogue.activation;
  view_.keep_scale = epilogue.keep_scale;
}

void apply_epilogue(const at::Tensor& y, const TensorEpilogue& epilogue) {
  if (epilogue.is_empty()) return;
  check_result("y", y);
  const at::ScalarType type = y.scalar_type();
  check_epilogue(epilogue, y.sizes(), type, y.device(), "y");
  if (y.numel() == 0) return;
  if (epilogue.residual) at::assert_no_partial_overlap(y, *epilogue.residual);
  const Scope scope(y.device());
  const at::Tensor rows = dense_as(y, type);
  finish_in_place(scope.context(), dtype_of(type), HeldEpilogue(epilogue, wide_scalar_type(type)).view(),
                  rows.mutable_data_ptr(), y.size(0), y.size(1));
  if (!rows.is_same(y)) y.copy_(rows);
}

std::pair<at::Tensor, OptionalTensor> epilogue_backward(const at::Tensor& grad_y, const OptionalTensor& y,
                                                        const TensorEpilogue& epilogue, bool wants_bias) {
  const auto with_sum = [&](const at::Tensor& gradient) {
    return std::pair(gradient, wants_bias ? OptionalTensor(column_sum(gradient)) : std::nullopt);
  };
  const bool activates = epilogue.activation != Activation::kNone;
  if (!activates && !epilogue.keep) return with_sum(grad_y);
  check_result("the gradient", grad_y);
  const at::ScalarType type = grad_y.scalar_type();
  const c10::Device device = grad_y.device();
  const TensorEpilogue used{
      .keep = epilogue.keep, .activation = epilogue.activation, .keep_scale = epilogue.keep_scale};
  check_epilogue(used, grad_y.sizes(), type, device, "the gradient");
  require(!activates || y, "an activation's gradient needs y");
  if (activates) check_matrix("y", *y, grad_y.sizes(), type, device, "the gradient");

  const Scope scope(device);
  const HeldEpilogue held(used, type);
  const at::Tensor given = dense_as(grad_y, type), results = activates ? dense_as(*y, type) : at::Tensor();
  const at::Tensor gradient = empty_tensor(grad_y.sizes(), type, device);
  const GradientPass pass{held.view(), activates ? results.const_data_ptr() : nullptr, gradient.mutable_data_ptr()};
  if (wants_bias && has_own_column_sum(given)) return {gradient, own_column_sum(scope.context(), given, &pass)};
  finish_backward(scope.context(), dtype_of(type), pass, given.const_data_ptr(), given.numel());
  return with_sum(gradient);
}

at::Tensor column_sum(const at::Tensor& matrix) {
  if (!has_own_column_sum(matrix)) return matrix.sum(0);
  const Scope scope(matrix.device());
  return own_column_sum(scope.context(), dense_as(matrix, at::kFloat), nullptr);
}

}  // namespace gcnrt
