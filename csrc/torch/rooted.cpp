// A layer with a root term on a sampled graph, in one call each way. gcnrt/ops/rooted.py checks the shapes.
#include <ATen/core/LegacyTypeDispatch.h>

#include "kernels/sag/sag.h"
#include "runtime/decide.h"
#include "torch/bindings.h"
#include "torch/dense.h"
#include "torch/layer.h"

namespace gcnrt {
namespace {

// The layer's inputs or their gradients. The graph has only the first of the root's rows.
enum Input { kX, kRoot, kWeight, kRootWeight, kBias, kInputs };

std::pair<at::Tensor, OptionalTensor> rooted(const Graph& graph, const at::Tensor& x, const at::Tensor& root,
                                             const at::Tensor& weight, const at::Tensor& root_weight,
                                             const OptionalTensor& bias, bool aggregate_first, const Choice& choice) {
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  const auto [near, sums] = project_and_aggregate(graph, x, weight, std::nullopt, aggregate_first, choice);
  const at::Tensor y = project(root, root_weight, {bias}, choice.portable);
  y.narrow(0, 0, near.size(0)).add_(near);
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

// If the root is x, x gets both gradients. `pushes` needs `aggregate_first`, and float32 or float64.
std::array<OptionalTensor, kInputs> rooted_backward(const Graph& graph, const at::Tensor& gradient,
                                                    const at::Tensor& product_input, const at::Tensor& root,
                                                    const at::Tensor& weight, const at::Tensor& root_weight,
                                                    std::array<bool, kInputs> wanted, bool root_is_x,
                                                    bool aggregate_first, bool pushes, const Choice& choice) {
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  const auto times = [&](const at::Tensor& left, const at::Tensor& right) {
    return dense_as(project(left, transposed(right), {}, choice.portable), left.scalar_type());
  };
  const Topology& topology = graph.structure()->topology;
  const at::Tensor of_near = gradient.narrow(0, 0, topology.rows(kForward));
  const auto pulled =
      project_and_aggregate_backward(graph, of_near, product_input, weight, aggregate_first, !aggregate_first,
                                     {wanted[kX] && !pushes, wanted[kWeight], false}, choice);
  std::array<OptionalTensor, kInputs> gradients{pulled[0], std::nullopt, pulled[1]};
  if (wanted[kX] && pushes) {
    gradients[kX] =
        root_is_x ? times(gradient, root_weight) : gradient.new_zeros({topology.columns(kForward), weight.size(1)});
    push_back(graph, times(of_near, weight), *gradients[kX], choice);
  } else if (wanted[kX] && root_is_x) {
    gradients[kX]->addmm_(gradient, root_weight);
  }
  if (wanted[kRoot]) gradients[kRoot] = times(gradient, root_weight);
  if (wanted[kRootWeight]) gradients[kRootWeight] = times(transposed(gradient), root);
  if (wanted[kBias]) gradients[kBias] = column_sum(gradient);
  return gradients;
}

const Bindings rooted_bindings([](py::module_& module) {
  module.def("rooted", rooted, WithoutGil());
  module.def("rooted_backward", rooted_backward, WithoutGil());
});

}  // namespace
}  // namespace gcnrt
