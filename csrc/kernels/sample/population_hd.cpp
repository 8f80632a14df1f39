#include <bit>

#include "common/errors.h"
#include "common/for_each.h"
#include "graph/gather.h"
#include "kernels/sample/population.h"

namespace gcnrt::sampling {
namespace {

Buffer<int> edges_by_key(const Context& context, const RelationInput& input) {
  const EdgeList edges = input.topology->edges(context, kForward);
  const Buffer<int> numbers = count_up(context, edges.count);
  if (input.order == RowOrder::kBySource) {
    const int bits = ceil_log2(input.topology->columns(kForward));
    return sort_pairs(context, edges.sources, numbers.data(), edges.count, bits).values;
  }
  const int64_t* const keys = input.keys;
  const uint64_t least = input.least_key;
  const auto above =
      tabulate<uint64_t>(context, edges.count, [=] GCNRT_HD(int64_t edge) { return keys[edge] - least; });
  return sort_pairs(context, above.data(), numbers.data(), edges.count, std::bit_width(input.greatest_key - least))
      .values;
}

// By target, and then by key.
Buffer<int> edges_by_row(const Context& context, const RelationInput& input) {
  const Buffer<int> by_key = edges_by_key(context, input);
  const Buffer<int> targets = gather(context, input.topology->edges(context, kForward).targets, by_key);
  const int bits = ceil_log2(input.topology->rows(kForward));
  return sort_pairs(context, targets.data(), by_key.data(), by_key.size(), bits).values;
}

Buffer<int64_t> times_in_order(const Context& context, const int64_t* times, const Buffer<int>& order) {
  const int* const edges = order.data();
  return tabulate<int64_t>(context, order.size(), [=] GCNRT_HD(int64_t position) { return times[edges[position]]; });
}

// One thread adds up a row, so that every device rounds alike.
Buffer<double> sum_weights(const Context& context, const double* weights, const Buffer<int>& order,
                           const Buffer<int>& offsets) {
  const int *const edges = order.data(), *const indptr = offsets.data();
  const auto result = tabulate<double>(context, order.size(), [=] GCNRT_HD(int64_t at) { return weights[edges[at]]; });
  double* const sums = result.data();
  for_each(context, offsets.size() - 1, [=] GCNRT_HD(int64_t row) {
    double sum = 0;
    for (int at = indptr[row], end = indptr[row + 1]; at < end; ++at) sums[at] = sum += sums[at];
  });
  return result;
}

}  // namespace

Population::Population(const Context& context, const std::vector<int64_t>& node_counts,
                       const std::vector<RelationInput>& inputs)
    : device_(context.device) {
  for (const int64_t count : node_counts) {
    require(count >= 0 && count <= kMostNodes - first_nodes_.back(), "a sampled graph has at most ", kMostNodes,
            " nodes, of all types together");
    first_nodes_.push_back(first_nodes_.back() + count);
  }
  for (const RelationInput& input : inputs) {
    Topology& topology = *input.topology;
    const int source = input.source_type, target = input.target_type;
    require(source >= (relations_.empty() ? 0 : relations_.back().source_type) && source < type_count() &&
                target >= 0 && target < type_count() && topology.device() == device_ && topology.measured() &&
                topology.columns(kForward) == node_count(source) && topology.rows(kForward) == node_count(target),
            "a relation is out of order, or does not fit its node types");
    Relation relation{
        nullptr, nullptr, nullptr, nullptr, nullptr, source, target, first_nodes_[source], first_nodes_[target]};
    if (input.order == RowOrder::kGiven) {
      relation.edge_order = keep(topology.edge_order(context, kForward));  // First, so that the CSR needs no sort.
      const auto csr = topology.csr(context, kForward);
      relation.indptr = keep(csr->indptr);
      relation.indices = keep(csr->indices);
    } else {
      const Buffer<int> order = edges_by_row(context, input), indptr(context, node_count(target) + int64_t{1});
      exclusive_sum(context, topology.degrees(context, kForward), indptr.data(), indptr.size());
      relation.edge_order = keep(order);
      relation.indptr = keep(indptr);
      relation.indices = keep(gather(context, topology.edges(context, kForward).sources, order));
      if (input.order == RowOrder::kByTime) relation.times = keep(times_in_order(context, input.keys, order));
      if (input.order == RowOrder::kByWeight) {
        relation.weight_sums = keep(sum_weights(context, reinterpret_cast<const double*>(input.keys), order, indptr));
      }
    }
    relations_.push_back(relation);
  }
  on_device_ = upload(context, relations_);
}

}  // namespace gcnrt::sampling
