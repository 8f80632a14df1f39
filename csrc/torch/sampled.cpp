// What is made of a sample: its graphs, their leading parts, and its rows of a table in host memory.
#include "common/errors.h"
#include "graph/ready.h"
#include "kernels/sample/fetch.h"
#include "runtime/leading.h"
#include "torch/bindings.h"
#include "torch/graph.h"

namespace gcnrt {
namespace {

// `ends` is an int32 edge list that is known to be in range, and is sorted by that row. No one may write to it.
std::shared_ptr<Structure> adopt_edges(const at::Tensor& ends, int sources, int targets, int sorted_row,
                                       bool may_repeat_loops) {
  const auto ready = std::make_shared<ReadyEdges>();
  ready->count = raw_edges(ends).count;
  ready->ends = {share_memory(ends, at::kInt).memory(), ends.numel()};
  ready->may_repeat_loops = may_repeat_loops;
  ready->sides[kBackward].rows = sources;
  ready->sides[kForward].rows = targets;
  ready->sides[sorted_row == 0 ? kBackward : kForward].sorted = true;
  return std::make_shared<Structure>(Scope(ends.device()).context(), ready);
}

// table[ids], on the device of the ids. For a GPU the table must be pinned. See Fetch for the cache and the slots.
at::Tensor fetch(const at::Tensor& table, const at::Tensor& ids, const OptionalTensor& cache,
                 const OptionalTensor& slots) {
  require(ids.dim() == 1 && ids.scalar_type() == at::kLong && ids.is_contiguous(), "ids must be contiguous int64");
  require(table.dim() > 0 && table.is_contiguous(), "the table must be contiguous");
  require(cache.has_value() == slots.has_value(), "a cache needs its slots");
  const Scope scope(ids.device());
  const auto span = scope.context().span("gcnrt::fetch");
  std::vector<int64_t> sizes = table.sizes().vec();
  sizes[0] = ids.numel();
  const at::Tensor rows = empty_tensor(sizes, table.scalar_type(), ids.device());
  if (rows.numel() == 0) return rows;
  if (cache) {
    check_like("the cache", *cache, rows);
    check_device("the slots", *slots, ids.device(), "the ids");
    require(cache->sizes().slice(1) == table.sizes().slice(1) && slots->numel() == table.size(0),
            "the cache does not fit the table");
  }
  const Bytes cached = share_memory(cache, table.scalar_type()), places = share_memory(slots, at::kInt);
  fetch_rows(scope.context(), {table.const_data_ptr(), table.size(0), int64_t(rows.nbytes()) / ids.numel(),
                               ids.const_data_ptr<int64_t>(), ids.numel(), rows.mutable_data_ptr(), cached.data(),
                               reinterpret_cast<int*>(places.data())});
  return rows;
}

const Bindings sampled_bindings([](py::module_& module) {
  module.def("adopt_edges", adopt_edges, WithoutGil());
  module.def("fetch_rows", fetch, WithoutGil());
  module.def("has_repeated_loops", [](const Graph& graph) { return graph.structure()->topology.has_repeated_loops(); });
  module.def(
      "rows_in_use",
      [](const Graph& graph) { return rows_in_use(Scope(graph.device()).context(), graph.structure()->topology); },
      WithoutGil());
  module.def(
      "leading_part",
      [](const Graph& graph, int edges, int filled_rows, int sources, int targets) {
        return leading_part(Scope(graph.device()).context(), graph.structure(), {edges, filled_rows, sources, targets});
      },
      WithoutGil());
});

}  // namespace
}  // namespace gcnrt
