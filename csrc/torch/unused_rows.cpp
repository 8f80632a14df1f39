#include "torch/unused_rows.h"

#include <ATen/ops/from_blob.h>

#include "common/errors.h"
#include "graph/unused_rows.h"
#include "torch/bindings.h"
#include "torch/recorder.h"

namespace gcnrt {

void leave_out_unused_rows(const Graph& graph, Direction direction, const at::Tensor& left, const at::Tensor& right,
                           const at::Tensor& result, int64_t first_row, int64_t slots) {
  Topology& topology = graph.structure()->topology;
  if (!may_have_unused_rows(topology, direction) || left.numel() == 0 || right.numel() == 0) return;
  check_device("the gradient", result, graph.device());
  const at::ScalarType type = result.scalar_type();
  // Under autocast the result has a lower precision than its factors.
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

namespace {

// Bool [rows, 1]: the direction's rows that have no edge. Nothing if there is known to be none.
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

const Bindings unused_rows_bindings([](py::module_& module) {
  module.def(
      "leave_out_unused_sources",
      [](const Graph& graph, const at::Tensor& left, const at::Tensor& right, const at::Tensor& result,
         int64_t first_row,
         int64_t slots) { leave_out_unused_rows(graph, kBackward, left, right, result, first_row, slots); },
      WithoutGil());
  module.def(
      "unused_rows", [](const Graph& graph, bool transposed) { return unused_rows(graph, Direction(transposed)); },
      WithoutGil());
});

}  // namespace
}  // namespace gcnrt
