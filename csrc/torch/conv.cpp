// epilogue(reduce(A, x) @ weight.T + root @ root_weight.T + bias) in one call each way, because on small graphs the
// host is the bottleneck. gcnrt/ops/conv.py says when it serves.
#include <ATen/core/LegacyTypeDispatch.h>

#include "analyzer/order.h"
#include "kernels/sag/sag.h"
#include "runtime/decide.h"
#include "torch/bindings.h"
#include "torch/dense.h"
#include "torch/maxk.h"
#include "torch/unused_rows.h"

namespace gcnrt {
namespace {

// The graph, the choice, whether to aggregate first, whether the root is x, and the width if x is sparse features.
using ConvCall = std::tuple<const Graph&, const Choice&, bool, bool, int64_t>;
// x, the weight, the root, its weight, and the columns of sparse features. Backward, the first is the GEMM's input.
using ConvOperands = std::array<OptionalTensor, 5>;

enum ConvInput { kX, kWeight, kBias, kRoot, kRootWeight, kIndices, kConvInputs };

// finish(total + rows @ weight.T), which may overwrite `total`.
at::Tensor plus_projection(const OptionalTensor& total, const at::Tensor& rows, const at::Tensor& weight,
                           TensorEpilogue finish, const Choice& choice) {
  finish.residual = total;
  return project(rows, weight, finish, choice.portable);
}

// Also returns the sums, if the GEMM read them. The result has `rows` rows, of which a sample's graph has the first.
std::pair<at::Tensor, OptionalTensor> conv(const ConvCall& call, const ConvOperands& operands, TensorEpilogue epilogue,
                                           int64_t rows) {
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  const auto& [graph, choice, first, root_is_x, sparse_width] = call;
  const auto& [x, weight, root, root_weight, indices] = operands;
  check_device("x", x.value(), graph.device());
  OptionalTensor sums;
  const auto neighbours = [&](const TensorEpilogue& finish) {
    if (indices) return maxk::spgemm(graph, *x, *indices, sparse_width, finish, choice);
    if (!weight) return aggregate(graph, *x, finish, Reducer::kSum, kForward, choice);
    if (!first)
      return aggregate(graph, project(*x, *weight, {}, choice.portable), finish, Reducer::kSum, kForward, choice);
    sums = aggregate(graph, *x, {}, Reducer::kSum, kForward, choice);
    return project(*sums, *weight, finish, choice.portable);
  };

  at::Tensor y;
  if (rows != graph.structure()->topology.rows(kForward)) {
    const at::Tensor near = neighbours({});
    y = root_weight ? project(root.value(), *root_weight, {std::exchange(epilogue.bias, {})}, choice.portable)
                    : near.new_zeros({rows, near.size(1)});
    y.narrow(0, 0, near.size(0)).add_(near);
    if (!root_weight) epilogue.residual = root;
    apply_epilogue(y, epilogue);
  } else if (root_weight) {
    const at::Tensor near = neighbours({std::exchange(epilogue.bias, {})});
    y = plus_projection(near, root.value(), *root_weight, epilogue, choice);
  } else {
    epilogue.residual = root;
    y = neighbours(epilogue);
  }
  return {y, sums};
}

// Adds the transposed aggregation of `rows` to `sums`, without a transposed CSR. Both are contiguous and Wide.
void push_back(const Graph& graph, const at::Tensor& rows, const at::Tensor& sums, Choice choice) {
  if (rows.numel() == 0) return;
  const Scope scope(graph.device());
  const Context& context = scope.context();
  choice.kernel = Kernel::kSagPush;
  const auto weighting = graph.weighting(context, rows.scalar_type());
  const Matrix matrix{*graph.structure(), *weighting, kBackward};
  const auto decision =
      explain(context, matrix, request_for(context, *weighting, rows.size(1), rows.scalar_type(), choice));
  const auto span = announce(context, decision, kBackward);
  const Factors& factors = weighting->factors();
  const Operands operands = operands_for(rows, sums);
  const Push push{matrix.topology().edges(context, kBackward), factors.weights.data(), factors.column_scale(kBackward),
                  factors.row_scale(kBackward), operands.y};
  if (!context.on_gpu()) return sag_push_cpu(context, push, operands);
  if constexpr (kWithCuda) sag_push_cuda(context, push, operands, decision->chosen().settings);
}

// If the layer `is_reordered`, the rows that no edge uses are kept from the weight's gradient. `pushes` needs
// aggregating first, and float32 or float64.
std::array<OptionalTensor, kConvInputs> conv_backward(const ConvCall& call, const ConvOperands& operands,
                                                      const at::Tensor& grad_y, const OptionalTensor& y,
                                                      const TensorEpilogue& epilogue,
                                                      std::array<bool, kConvInputs> wanted, bool is_reordered,
                                                      bool pushes) {
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const auto& [graph, choice, first, root_is_x, sparse_width] = call;
  const auto& [gemm_input, weight, root, root_weight, indices] = operands;
  const auto times = [&](const at::Tensor& left, const at::Tensor& right) {
    return project(left, transposed(right), {}, choice.portable);
  };
  const auto gather_back = [&](const at::Tensor& rows) {
    return indices ? maxk::sspmm(graph, rows, *indices, choice)
                   : aggregate(graph, rows, {}, Reducer::kSum, kBackward, choice);
  };

  std::array<OptionalTensor, kConvInputs> grads;
  at::Tensor grad;
  std::tie(grad, grads[kBias]) = epilogue_backward(grad_y, y, epilogue, wanted[kBias]);
  const Topology& topology = graph.structure()->topology;
  const int64_t targets = topology.rows(kForward);
  const at::Tensor grad_near = grad.size(0) == targets ? grad : grad.narrow(0, 0, targets);
  if (wanted[kX] || wanted[kWeight]) {
    const at::Tensor grad_gemm = first ? grad_near : gather_back(grad_near);
    if (wanted[kWeight]) {
      grads[kWeight] = times(transposed(grad_gemm), gemm_input.value());
      if (is_reordered)
        leave_out_unused_rows(graph, first ? kForward : kBackward, grad_gemm, *gemm_input, *grads[kWeight]);
    }
    if (wanted[kX]) grads[kX] = weight ? times(grad_gemm, *weight) : grad_gemm;
  }
  if (wanted[kX] && pushes) {
    const at::Tensor sums = root_is_x ? dense_as(times(grad, root_weight.value()), grad.scalar_type())
                                      : grad.new_zeros({topology.columns(kForward), grads[kX]->size(1)});
    push_back(graph, dense_as(*grads[kX], grad.scalar_type()), sums, choice);
    grads[kX] = sums;
  } else if (wanted[kX]) {
    if (first) grads[kX] = gather_back(*grads[kX]);
    if (root_is_x) grads[kX] = plus_projection(grads[kX], grad, transposed(root_weight.value()), {}, choice);
  }
  if (wanted[kRoot]) grads[kRoot] = root_weight ? times(grad, *root_weight) : grad;
  if (wanted[kRootWeight]) grads[kRootWeight] = times(transposed(grad), root.value());
  return grads;
}

const Bindings conv_bindings([](py::module_& module) {
  module.def("conv", conv, WithoutGil());
  module.def("conv_backward", conv_backward, WithoutGil());
  module.def("aggregates_first", [](int64_t width_in, int64_t width_out, bool wants_grad_x, int64_t sources,
                                    int64_t targets, int64_t edges) {
    return aggregates_first({width_in, width_out, wants_grad_x, sources, targets, edges});
  });
});

}  // namespace
}  // namespace gcnrt
