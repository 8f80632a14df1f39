// Neighbour sampling and random walks, for gcnrt.sampler.
#include <ATen/core/LegacyTypeDispatch.h>

#include <cmath>
#include <numeric>

#include "common/errors.h"
#include "graph/ready.h"
#include "kernels/sample/result.h"
#include "kernels/sample/walks.h"
#include "torch/bindings.h"
#include "torch/graph.h"

namespace gcnrt::sampling {
namespace {

// The graph, its source type and its target type; then the order of its rows, and their keys.
using RelationArguments = std::tuple<const Graph*, int, int, RowOrder, OptionalTensor>;

const int64_t* int64s(const char* name, const OptionalTensor& values, int64_t count, c10::Device device) {
  if (!values) return nullptr;
  check_device(name, *values, device);
  require(values->dim() == 1 && values->size(0) == count && values->scalar_type() == at::kLong &&
              values->is_contiguous() && is_readable(*values),
          name, " must be ", count, " contiguous int64 values");
  return values->const_data_ptr<int64_t>();
}

std::shared_ptr<Population> make_population(c10::Device device, const std::vector<int64_t>& node_counts,
                                            const std::vector<RelationArguments>& relations) {
  const Scope scope(device);
  std::vector<RelationInput> inputs;
  for (const auto& [graph, source, target, order, keys] : relations) {
    require(graph && keys.has_value() == (order == RowOrder::kByTime || order == RowOrder::kByWeight),
            "a relation needs a graph, and keys if its order does");
    Topology& topology = graph->structure()->topology;
    const int64_t* const values = int64s("keys", keys, topology.edge_count(), device);
    const bool has_keys = keys && topology.edge_count() > 0;
    inputs.push_back({&topology, source, target, order, values, has_keys ? keys->min().item<int64_t>() : 0,
                      has_keys ? keys->max().item<int64_t>() : 0});
  }
  return std::make_shared<Population>(scope.context(), node_counts, inputs);
}

// A sample's arrays as tensors: see kernels/sample/result.h.
class Result {
 public:
  Result(const Context& context, std::shared_ptr<const Population> population, const Sample& sample, bool is_disjoint)
      : population_(std::move(population)),
        counts_(sample.counts),
        layout_(*population_, counts_),
        is_disjoint_(is_disjoint) {
    const int64_t nodes = layout_.nodes.back(), edges = layout_.edges.back();
    const auto make = [&](int64_t size, at::ScalarType type) {
      return empty_tensor({size}, type, device_at(context.device));
    };
    tensors_ = {make(nodes, at::kLong),    make(is_disjoint ? nodes : 0, at::kLong),
                make(edges, at::kLong),    make(2 * edges, at::kLong),
                make(2 * edges, at::kInt), make(layout_.indptr.back(), at::kInt)};
    write_result(context, *population_, sample, layout_, arrays());
  }

  const std::array<at::Tensor, 6>& tensors() const { return tensors_; }

  Result to(c10::Device device) const {
    Result moved = *this;
    for (at::Tensor& tensor : moved.tensors_) tensor = tensor.to(device, /*non_blocking=*/device.is_cuda());
    return moved;
  }

  // For each type: its ids, its owners, and how many the seeds and each hop have.
  auto nodes() const {
    std::vector<std::tuple<at::Tensor, OptionalTensor, std::vector<int>>> types(counts_.types);
    for (int type = 0; type < counts_.types; ++type) {
      auto& [ids, owners, by_step] = types[type];
      ids = part(kNodeIds, layout_.nodes, type, 1);
      if (is_disjoint_) owners = part(kOwners, layout_.nodes, type, 1);
      for (int step = 0; step <= counts_.hops; ++step) by_step.push_back(counts_.nodes(step, type));
    }
    return types;
  }

  // For each relation: its edge_index, its ids, and how many each hop has.
  auto edges() const {
    std::vector<std::tuple<at::Tensor, at::Tensor, std::vector<int>>> relations(counts_.relations);
    for (int each = 0; each < counts_.relations; ++each) {
      auto& [edge_index, ids, by_hop] = relations[each];
      edge_index = part(kEdgeIndex, layout_.edges, each, 2);
      ids = part(kEdgeIds, layout_.edges, each, 1);
      for (int hop = 0; hop < counts_.hops; ++hop) by_hop.push_back(counts_.edges(hop, each));
    }
    return relations;
  }

  // For the current stream. `facts` has, for each relation, the most edges of a row and whether loops may repeat.
  auto structures(const std::vector<std::pair<std::optional<int64_t>, bool>>& facts) const {
    const Scope scope(tensors_[kEnds].device());
    const Buffer<int> ends = shared_ints(kEnds), indptr = shared_ints(kIndptr);
    const auto size = [](const std::vector<int64_t>& starts, int at) { return starts[at + 1] - starts[at]; };
    std::vector<std::shared_ptr<Structure>> structures;
    for (const Relation& relation : population_->relations()) {
      const int each = structures.size();
      const auto ready = std::make_shared<ReadyEdges>();
      ReadySide& forward = ready->sides[kForward];
      ready->count = size(layout_.edges, each);
      ready->ends = ends.slice(2 * layout_.edges[each], 2 * int64_t{ready->count});
      ready->sides[kBackward].rows = size(layout_.nodes, relation.source_type);
      forward.rows = size(layout_.nodes, relation.target_type);
      forward.sorted = true;
      forward.indptr = indptr.slice(layout_.indptr[each], size(layout_.indptr, each));
      std::tie(forward.most_degree, ready->may_repeat_loops) = facts.at(each);
      structures.push_back(std::make_shared<Structure>(scope.context(), ready));
    }
    return structures;
  }

  bool matches(const std::vector<at::Tensor>& lists, bool is_reversed) const {
    require(int(lists.size()) == counts_.relations, "there must be a list for each relation");
    std::vector<RawEdges> raw;
    for (const at::Tensor& list : lists) {
      check_device("edge_index", list, tensors_[kEnds].device(), "the sample");
      RawEdges& edges = raw.emplace_back(raw_edges(list));
      if (!is_reversed || edges.count == 0) continue;
      edges.data = static_cast<const std::byte*>(edges.data) + edges.row_stride * list.element_size();
      edges.row_stride = -edges.row_stride;
    }
    return result_matches(Scope(tensors_[kEnds].device()).context(), *population_, layout_, arrays(), raw);
  }

 private:
  enum Array { kNodeIds, kOwners, kEdgeIds, kEdgeIndex, kEnds, kIndptr };

  ResultArrays arrays() const {
    const auto wide = [&](Array array) { return tensors_[array].mutable_data_ptr<int64_t>(); };
    return {wide(kNodeIds),
            wide(kOwners),
            wide(kEdgeIds),
            wide(kEdgeIndex),
            tensors_[kEnds].mutable_data_ptr<int>(),
            tensors_[kIndptr].mutable_data_ptr<int>()};
  }

  Buffer<int> shared_ints(Array array) const {
    return {share_memory(tensors_[array], at::kInt).memory(), tensors_[array].numel()};
  }

  // It shares the array's memory, but is no view: a slice of it must lead back to it.
  at::Tensor part(Array array, const std::vector<int64_t>& starts, int at, int rows) const {
    const at::AutoDispatchBelowADInplaceOrView no_view;
    const int64_t size = starts[at + 1] - starts[at], offset = rows * starts[at];
    if (rows == 1) return tensors_[array].as_strided({size}, {1}, offset);
    return tensors_[array].as_strided({rows, size}, {std::max<int64_t>(size, 1), 1}, offset);
  }

  std::shared_ptr<const Population> population_;
  Counts counts_;
  ResultLayout layout_;
  bool is_disjoint_;
  std::array<at::Tensor, 6> tensors_;
};

// `times` are by owner, and padded to the number of seeds.
Result sample(const std::shared_ptr<Population>& population, const at::Tensor& seeds, std::vector<int> seed_counts,
              const OptionalTensor& owners, const OptionalTensor& times, const std::vector<std::vector<int>>& fanouts,
              Replacement replacement, bool latest, bool induced, uint64_t key, int64_t most_uncounted) {
  const c10::Device device = device_at(population->device());
  const int64_t count = std::accumulate(seed_counts.begin(), seed_counts.end(), int64_t{0});
  require(int(seed_counts.size()) == population->type_count() && count <= kMostNodes &&
              std::ranges::all_of(seed_counts, [](int each) { return each >= 0; }),
          "a batch has up to ", kMostNodes, " seeds, and a count for each type");
  Sampling sampling{{int64s("seeds", seeds, count, device), std::move(seed_counts),
                     int64s("owners", owners, count, device), int64s("times", times, count, device)},
                    int(fanouts.size()),
                    {},
                    {replacement, latest, scramble(key)},
                    induced,
                    most_uncounted};
  for (const std::vector<int>& hop : fanouts) {
    require(hop.size() == population->relations().size(), "each hop needs a fan-out for each relation");
    for (const int fanout : hop) require(fanout >= kAllNeighbours, "a fan-out is -1 or more");
    sampling.fanouts.insert(sampling.fanouts.end(), hop.begin(), hop.end());
  }
  for (const Relation& relation : population->relations()) {
    require(!relation.times || (owners && times), "a relation has times, so the seeds need owners and times");
  }
  const Scope scope(device);
  const Context& context = scope.context();
  require<RuntimeError>(!context.recording, "a batch cannot be sampled while a CUDA graph is recorded");
  const auto span = context.span("gcnrt::sample");
  return {context, population, sample_neighbours(context, *population, sampling), owners.has_value()};
}

at::Tensor walk(const Population& population, const at::Tensor& starts, int steps, double p, double q, uint64_t key) {
  const c10::Device device = device_at(population.device());
  const int64_t count = starts.numel();
  require(population.type_count() == 1 && population.relations().size() == 1, "walks need a homogeneous graph");
  require(
      count <= kMostNodes && steps >= 0 && steps < kMostNodes && std::isnormal(p) && std::isnormal(q) && p > 0 && q > 0,
      "walks need p and q above 0, and there are 0 to ", kMostNodes, " walks and steps");
  const int64_t* const first = int64s("starts", starts, count, device);
  const Scope scope(device);
  const auto span = scope.context().span("gcnrt::walk");
  const at::Tensor nodes = empty_tensor({count, steps + 1}, at::kLong, device);
  random_walks(scope.context(), population,
               {first, count, steps, p, q, scramble(key), nodes.mutable_data_ptr<int64_t>()});
  return nodes;
}

const Bindings sample_bindings([](py::module_& module) {
  py::enum_<RowOrder>(module, "RowOrder")
      .value("GIVEN", RowOrder::kGiven)
      .value("BY_SOURCE", RowOrder::kBySource)
      .value("BY_TIME", RowOrder::kByTime)
      .value("BY_WEIGHT", RowOrder::kByWeight);
  py::enum_<Replacement>(module, "Replacement")
      .value("NEVER", Replacement::kNever)
      .value("ALWAYS", Replacement::kAlways)
      .value("IN_LONG_ROWS", Replacement::kInLongRows);
  py::class_<Population, std::shared_ptr<Population>>(module, "Population")
      .def(py::init([](c10::Device device, const std::vector<int64_t>& node_counts,
                       const std::vector<RelationArguments>& relations) {
        const py::gil_scoped_release no_gil;
        return make_population(device, node_counts, relations);
      }))
      .def("sample", sample, WithoutGil())
      .def("walk", walk, WithoutGil());
  py::class_<Result>(module, "SampleArrays")
      .def("tensors", &Result::tensors)
      .def("to", &Result::to, WithoutGil())
      .def("nodes", &Result::nodes)
      .def("edges", &Result::edges)
      .def("structures", &Result::structures, WithoutGil())
      .def("matches", &Result::matches, WithoutGil());
});

}  // namespace
}  // namespace gcnrt::sampling
