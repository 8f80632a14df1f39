// Neighbour sampling for gcnrt.loader.NeighborLoader, which checks the seeds, and the graphs that it makes.
#include <numeric>

#include "common/errors.h"
#include "graph/ready.h"
#include "kernels/sample/fetch.h"
#include "kernels/sample/neighbours.h"
#include "runtime/leading.h"
#include "torch/bindings.h"
#include "torch/graph.h"

namespace gcnrt {
namespace {

// The node ids, edge ids, edge_index, int32 edge list and indptr; then the nodes and the edges of each hop.
using SampleTensors = std::tuple<std::array<at::Tensor, 5>, std::vector<int>, std::vector<int>>;

void check_ids(const at::Tensor& ids) {
  require(ids.dim() == 1 && ids.scalar_type() == at::kLong && ids.is_contiguous(), "ids must be contiguous int64");
}

SampleTensors sample(const Graph& graph, const at::Tensor& seeds, std::vector<int> fanouts, bool replace, uint64_t key,
                     int64_t most_uncounted) {
  const c10::Device device = graph.device();
  check_device("seeds", seeds, device);
  check_ids(seeds);
  require(seeds.numel() > 0 && seeds.numel() <= kMostNodes, "a batch has 1 to ", kMostNodes, " seeds");
  const Scope scope(device);
  const Context& context = scope.context();
  require<RuntimeError>(!context.recording, "a batch cannot be sampled while a CUDA graph is recorded");
  const auto span = context.span("gcnrt::sample");
  Topology& topology = graph.structure()->topology;
  const Buffer<int> order = topology.edge_order(context, kForward);  // First, because the CSR then needs no sort.
  const auto csr = topology.csr(context, kForward);
  const Sampling sampling{
      csr->indptr.data(), csr->indices.data(), order.data(), csr->rows(), seeds.const_data_ptr<int64_t>(),
      int(seeds.numel()), std::move(fanouts),  replace,      key,         most_uncounted};
  const Sample found = sample_neighbours(context, sampling);

  const int64_t nodes = std::accumulate(found.node_counts.begin(), found.node_counts.end(), 0);
  const int64_t edges = std::accumulate(found.edge_counts.begin(), found.edge_counts.end(), 0);
  const at::Tensor node_ids = empty_tensor({nodes}, at::kLong, device);
  const at::Tensor edge_ids = empty_tensor({edges}, at::kLong, device);
  const at::Tensor edge_index = empty_tensor({2, edges}, at::kLong, device);
  const at::Tensor ends = empty_tensor({2, edges}, at::kInt, device);
  const at::Tensor indptr = empty_tensor({nodes - found.node_counts.back() + 1}, at::kInt, device);
  write_sample(context, sampling, found,
               {node_ids.mutable_data_ptr<int64_t>(), edge_ids.mutable_data_ptr<int64_t>(),
                edge_index.mutable_data_ptr<int64_t>(), ends.mutable_data_ptr<int>(), indptr.mutable_data_ptr<int>()});
  return {{node_ids, edge_ids, edge_index, ends, indptr}, found.node_counts, found.edge_counts};
}

Buffer<int> shared_ints(const at::Tensor& tensor) { return {share_memory(tensor, at::kInt).memory(), tensor.numel()}; }

// `ends` and `indptr` come from `sample`, and may have been moved since.
std::shared_ptr<Structure> adopt_sample(const at::Tensor& ends, const at::Tensor& indptr, int nodes,
                                        std::optional<int64_t> most_degree, bool may_repeat_loops) {
  const Scope scope(ends.device());
  const auto ready = std::make_shared<ReadyEdges>();
  ready->ends = shared_ints(ends);
  ready->count = ends.size(1);
  ready->may_repeat_loops = may_repeat_loops;
  ready->sides[kBackward].rows = nodes;
  ReadySide& forward = ready->sides[kForward];
  forward.rows = nodes;
  forward.sorted = true;
  forward.indptr = shared_ints(indptr);
  forward.most_degree = most_degree;
  return std::make_shared<Structure>(scope.context(), ready);
}

// table[ids], on the device of the ids. For a GPU the table must be pinned.
at::Tensor fetch(const at::Tensor& table, const at::Tensor& ids) {
  check_ids(ids);
  require(table.dim() > 0 && table.is_contiguous(), "the table must be contiguous");
  const Scope scope(ids.device());
  const auto span = scope.context().span("gcnrt::fetch");
  std::vector<int64_t> sizes = table.sizes().vec();
  sizes[0] = ids.numel();
  const at::Tensor rows = empty_tensor(sizes, table.scalar_type(), ids.device());
  if (rows.numel() == 0) return rows;
  fetch_rows(scope.context(), {table.const_data_ptr(), int64_t(rows.nbytes()) / ids.numel(),
                               ids.const_data_ptr<int64_t>(), ids.numel(), rows.mutable_data_ptr()});
  return rows;
}

const Bindings sample_bindings([](py::module_& module) {
  module.def("sample_neighbours", sample, WithoutGil());
  module.def("adopt_sample", adopt_sample, WithoutGil());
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
