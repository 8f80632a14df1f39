// What is made of a sample: its graphs, their leading parts, and its rows of a table in host memory.
#include "common/errors.h"
#include "graph/join.h"
#include "kernels/sample/fetch.h"
#include "runtime/leading.h"
#include "torch/bindings.h"
#include "torch/graph.h"

namespace gcnrt {
namespace {

void check_node_counts(int64_t sources, int64_t targets) {
  for (const int64_t nodes : {sources, targets}) {
    require(nodes >= 0 && nodes <= kMostNodes, "a graph has 0 to ", kMostNodes, " nodes, but this one has ", nodes);
  }
}

// `ends` is an int32 edge list that is known to be in range, and is sorted by that row if any. No one may write to it.
// If its targets are those of `like`, it shares that graph's rows.
std::shared_ptr<Structure> adopt_edges(const at::Tensor& ends, int64_t sources, int64_t targets,
                                       std::optional<int> sorted_row, bool may_repeat_loops,
                                       const std::shared_ptr<Structure>& like) {
  check_node_counts(sources, targets);
  const Scope scope(ends.device());
  const auto ready = std::make_shared<ReadyEdges>();
  ready->count = raw_edges(ends).count;
  ready->ends = {share_memory(ends, at::kInt).memory(), ends.numel()};
  ready->may_repeat_loops = may_repeat_loops;
  ready->sides[kBackward].rows = sources;
  ready->sides[kForward].rows = targets;
  if (sorted_row) ready->sides[*sorted_row == 0 ? kBackward : kForward].sorted = true;
  if (like) {
    Topology& topology = like->topology;
    ReadySide& forward = ready->sides[kForward];
    const Buffer<int> indptr = filled_offsets(scope.context(), topology);
    forward.indptr = {std::shared_ptr<void>(like, indptr.data()), indptr.size()};  // As in `leading_part`.
    forward.order = topology.edge_order(scope.context(), kForward);
    forward.sorted = topology.sorted(kForward);
    if (topology.ready()) forward.most_degree = topology.ready()->sides[kForward].most_degree;
  }
  return std::make_shared<Structure>(scope.context(), ready);
}

// A part is the members of JoinedPart, and the first has a graph. Also returns the JoinedEdgeFacts.
auto join_graphs(const std::vector<std::tuple<const Graph*, int64_t, int64_t, int, int64_t, int>>& given,
                 int64_t sources, int64_t targets) {
  check_node_counts(sources, targets);
  require(!given.empty() && std::get<0>(given[0]), "the first part needs a graph");
  const c10::Device device = std::get<0>(given[0])->device();
  std::vector<JoinedPart> parts;
  for (const auto& [graph, nodes, first_source, stride, first_target, label] : given) {
    require<RuntimeError>(!graph || graph->device() == device, "the relations' edges are on different devices");
    parts.push_back({graph ? &graph->structure()->topology : nullptr, int(nodes), int(first_source), stride,
                     int(first_target), label});
  }
  const int64_t edges = edge_count(parts);
  require(edges <= kMostEdges, "a graph has at most ", kMostEdges, " edges, but this one has ", edges);
  const Scope scope(device);
  const auto span = scope.context().span("gcnrt::prepare");
  const at::Tensor labels = empty_tensor({edges}, at::kInt, device), degrees = empty_tensor({edges}, at::kInt, device);
  const auto ready = std::make_shared<ReadyEdges>(join(
      scope.context(), parts, sources, targets, {labels.mutable_data_ptr<int>(), degrees.mutable_data_ptr<int>()}));
  return std::tuple(std::make_shared<Structure>(scope.context(), ready), labels, degrees);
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
  module.def("adopt_edges", adopt_edges, py::arg(), py::arg(), py::arg(), py::arg(), py::arg(), py::arg() = nullptr,
             WithoutGil());
  module.def("join_graphs", join_graphs, WithoutGil());
  module.def(
      "build_csr",
      [](const Graph& graph) { graph.structure()->topology.csr(Scope(graph.device()).context(), kForward); },
      WithoutGil());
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
