#include "common/for_each.h"
#include "common/gpu.h"
#include "graph/gather.h"
#include "kernels/typed/pairs.h"

namespace gcnrt {

int copy_checked_types(const Context& context, const int64_t* types, int count, int limit, int* copy) {
  int* flag = nullptr;
  if constexpr (kWithCuda) flag = context.recording ? gpu::bad_index_flag() : nullptr;
  const auto found = zeros<int>(context, flag ? 0 : 1);
  int* const from_end = found.data();  // Negative, so that the least is the first.
  for_each(context, count, [=] GCNRT_HD(int64_t i) {
    const bool valid = types[i] >= 0 && types[i] < limit;
    copy[i] = valid ? types[i] : 0;
    if (!valid && flag) *flag = 1;
    if (!valid && !flag) atomic_min(from_end, i - count);
  });
  const int first = flag ? 0 : last_of(context, found);
  return first == 0 ? -1 : count + first;
}

PairNumbering number_pairs(const Context& context, const int* nodes, const int64_t* types, int edges,
                           int64_t node_count) {
  constexpr int kTypeBits = 31;
  const int node_bits = ceil_log2(node_count + 1);
  const auto keys = tabulate<uint64_t>(context, edges, [=] GCNRT_HD(int64_t edge) {
    return (uint64_t(types[edge]) & INT32_MAX) << node_bits | uint32_t(nodes[edge] + int64_t{1});
  });
  const auto sorted = sort_pairs(context, keys.data(), count_up(context, edges).data(), edges, kTypeBits + node_bits);
  const uint64_t* const key = sorted.keys.data();
  return {nodes, types, sorted.values,
          offsets_of<int>(context, edges, [=] GCNRT_HD(int64_t at) { return at == 0 || key[at] != key[at - 1]; })};
}

void write_pairs(const Context& context, const PairNumbering& numbering, int pairs, int64_t* pair_nodes,
                 int64_t* pair_types, int64_t* of_edges) {
  const int *const order = numbering.order.data(), *const earlier = numbering.earlier.data(),
                   *const nodes = numbering.nodes;
  const int64_t *const types = numbering.types, edges = numbering.order.size();
  for_each(context, edges, [=] GCNRT_HD(int64_t at) {
    const int edge = order[at], pair = earlier[at + 1] - 1;
    of_edges[edge] = pair;
    if (earlier[at] == pair) pair_nodes[pair] = nodes[edge], pair_types[pair] = types[edge];
    if (at < earlier[edges] || at >= pairs) return;
    pair_nodes[at] = nodes[order[edges - 1]];
    pair_types[at] = types[order[edges - 1]];
  });
}

}  // namespace gcnrt
