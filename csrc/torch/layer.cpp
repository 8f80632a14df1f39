#include "torch/layer.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/from_blob.h>

#include "common/errors.h"
#include "graph/unused_rows.h"
#include "torch/dense.h"
#include "torch/recorder.h"

namespace gcnrt {

std::pair<at::Tensor, OptionalTensor> project_and_aggregate(const Graph& graph, const at::Tensor& x,
                                                            const at::Tensor& weight, const OptionalTensor& bias,
                                                            bool aggregate_first, const Choice& choice) {
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  check_device("x", x, graph.device());
  if (!aggregate_first)
    return {aggregate(graph, project(x, weight, {}, choice.portable), {bias}, Reducer::kSum, kForward, choice),
            std::nullopt};
  const at::Tensor sums = aggregate(graph, x, {}, Reducer::kSum, kForward, choice);
  return {project(sums, weight, {bias}, choice.portable), sums};
}

std::array<OptionalTensor, 3> project_and_aggregate_backward(const Graph& graph, const at::Tensor& gradient,
                                                             const at::Tensor& product_input, const at::Tensor& weight,
                                                             bool aggregate_first, bool is_reordered,
                                                             std::array<bool, 3> wanted, const Choice& choice) {
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  const auto [wants_x, wants_weight, wants_bias] = wanted;
  const auto gather_back = [&](const at::Tensor& rows) {
    return aggregate(graph, rows, {}, Reducer::kSum, kBackward, choice);
  };
  std::array<OptionalTensor, 3> gradients;
  if (wants_bias) gradients[2] = column_sum(gradient);
  if (!wants_x && !wants_weight) return gradients;
  const at::Tensor of_product = aggregate_first ? gradient : gather_back(gradient);
  if (wants_weight) {
    gradients[1] = project(transposed(of_product), transposed(product_input), {}, choice.portable);
    if (is_reordered)
      leave_out_unused_rows(graph, aggregate_first ? kForward : kBackward, of_product, product_input, *gradients[1]);
  }
  if (wants_x) {
    const at::Tensor of_input = project(of_product, transposed(weight), {}, choice.portable);
    gradients[0] = aggregate_first ? gather_back(of_input) : of_input;
  }
  return gradients;
}

void leave_out_unused_rows(const Graph& graph, Direction direction, const at::Tensor& left, const at::Tensor& right,
                           const at::Tensor& result, int64_t first_row, int64_t slots) {
  Topology& topology = graph.structure()->topology;
  if (!may_have_unused_rows(topology, direction) || left.numel() == 0 || right.numel() == 0) return;
  check_device("the gradient", result, graph.device());
  const at::ScalarType type = result.scalar_type();
  // Under autocast the product is narrower than its factors.
  const auto readable = [&](const at::Tensor& factor) {
    check_device("a factor", factor, graph.device());
    return is_readable(factor) && factor.scalar_type() == type ? factor : dense_as(factor, type);
  };
  const at::Tensor factors[] = {readable(left), readable(right)};
  require(left.dim() == 2 && right.dim() == 2 && left.size(0) == right.size(0) &&
              result.sizes() == at::IntArrayRef{left.size(1), right.size(1)} && slots > 0 &&
              left.size(1) % slots == 0 && first_row >= 0 &&
              first_row <= topology.rows(direction) - left.size(0) * slots,
          "factors of shapes ", left.sizes(), " and ", right.sizes(), " do not fit their product or the graph");
  if (!is_readable(result)) return;  // A zero tensor has no memory, and no NaN.
  const auto strided = [](const at::Tensor& matrix) {
    return StridedMatrix{const_cast<void*>(matrix.const_data_ptr()), matrix.stride(0), matrix.stride(1)};
  };
  const Scope scope(graph.device());
  keep_if_recording(scope.context(), graph.structure());
  resum_over_used_rows(scope.context(),
                       {dtype_of(type), strided(factors[0]), strided(factors[1]), strided(result), left.size(0), slots,
                        left.size(1) / slots, right.size(1), topology.degrees(scope.context(), direction) + first_row});
}

OptionalTensor unused_rows(const Graph& graph, Direction direction) {
  Topology& topology = graph.structure()->topology;
  if (!may_have_unused_rows(topology, direction) || topology.rows(direction) == 0) return std::nullopt;
  const Scope scope(graph.device());
  keep_if_recording(scope.context(), graph.structure());
  int* const degrees = const_cast<int*>(topology.degrees(scope.context(), direction));
  return at::for_blob(degrees, {topology.rows(direction), 1})
      .options(at::TensorOptions(at::kInt).device(graph.device()))
      .target_device(graph.device())
      .make_tensor()
      .eq(0);
}

}  // namespace gcnrt
