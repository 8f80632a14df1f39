#include "common/errors.h"
#include "common/for_each.h"
#include "kernels/geometry/clusters.h"

namespace gcnrt::geometry {
namespace {

constexpr int64_t kUnmatched = -1;

struct Matcher {
  Matching matching;
  const int *indptr, *order;  // The edges by row, and then by column.
  int64_t* clusters;

  GCNRT_HD bool is_free(int node) const { return clusters[node] == kUnmatched; }

  // The node itself if it has none. As in PyG, the last of equal weights wins, and a negative one never does.
  GCNRT_HD int partner_of(int node) const {
    int partner = node;
    double heaviest = 0;
    for (int place = indptr[node]; place < indptr[node + 1]; ++place) {
      const int edge = order[place], other = matching.columns[edge];
      if (!is_free(other)) continue;
      if (!matching.weights && other != node) return other;
      if (matching.weights && matching.weights[edge] >= heaviest) partner = other, heaviest = matching.weights[edge];
    }
    return partner;
  }

  GCNRT_HD void pair(int node, int partner) const { clusters[node] = clusters[partner] = lesser(node, partner); }
};

SortedPairs<uint64_t> sorted_edges(const Context& context, const Matching& matching) {
  const auto faults = zeros<int>(context, 1);
  int* const from_end = faults.data();
  const auto ids = tabulate<int>(context, matching.edges, [] GCNRT_HD(int64_t edge) { return int(edge); });
  const auto keys = tabulate<uint64_t>(context, matching.edges, [=] GCNRT_HD(int64_t edge) {
    const uint64_t row = matching.rows[edge], column = matching.columns[edge], nodes = matching.nodes;
    if (row >= nodes || column >= nodes) atomic_min(from_end, edge - matching.edges);
    return row * nodes + column;
  });
  const int fault = last_of(context, faults);
  require<IndexError>(!fault, "edge_index[:, ", matching.edges + fault, "] names a node out of range: there are ",
                      matching.nodes, " nodes, counted from 0");
  return sort_pairs(context, keys.data(), ids.data(), matching.edges, 2 * ceil_log2(matching.nodes));
}

void match_in_turn(const Matcher& matcher) {
  std::vector<int> nodes(matcher.matching.nodes);
  for (int node = 0; node < matcher.matching.nodes; ++node) nodes[matcher.matching.turns[node]] = node;
  for (const int node : nodes) {
    if (matcher.is_free(node)) matcher.pair(node, matcher.partner_of(node));
  }
}

// Deterministic reservations: each free node reserves all that it might take, and the earliest turn holds each. One
// that holds itself and its partner would get the same in its turn. Returns whether any node had to wait.
bool match_one_round(const Context& context, const Matcher& matcher) {
  const int nodes = matcher.matching.nodes;
  const auto reserved = tabulate<int>(context, nodes + 1, [] GCNRT_HD(int64_t) { return INT32_MAX; });
  int* const holders = reserved.data();
  const auto chosen = tabulate<int>(context, nodes, [=] GCNRT_HD(int64_t node) {
    if (!matcher.is_free(node)) return -1;
    const int turn = matcher.matching.turns[node];
    atomic_min(holders + node, turn);
    for (int place = matcher.indptr[node]; place < matcher.indptr[node + 1]; ++place) {
      atomic_min(holders + matcher.matching.columns[matcher.order[place]], turn);
    }
    return matcher.partner_of(node);
  });
  const int* const partners = chosen.data();
  for_each(context, nodes, [=] GCNRT_HD(int64_t node) {
    const int partner = partners[node], turn = matcher.matching.turns[node];
    if (partner < 0) return;
    if (holders[node] == turn && holders[partner] == turn) return matcher.pair(node, partner);
    holders[nodes] = 0;
  });
  return last_of(context, reserved) == 0;
}

}  // namespace

void match_greedily(const Context& context, const Matching& matching, int64_t* clusters) {
  const SortedPairs<uint64_t> sorted = sorted_edges(context, matching);
  const uint64_t* const keys = sorted.keys.data();
  const auto indptr = tabulate<int>(context, matching.nodes + int64_t{1}, [=] GCNRT_HD(int64_t node) {
    if (node < matching.nodes) clusters[node] = kUnmatched;
    return count_below(keys, matching.edges, uint64_t(node * matching.nodes));
  });
  const Matcher matcher{matching, indptr.data(), sorted.values.data(), clusters};
  if (!context.on_gpu() && !matching.in_rounds) return match_in_turn(matcher);
  while (match_one_round(context, matcher)) continue;
}

}  // namespace gcnrt::geometry
