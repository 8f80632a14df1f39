#include <algorithm>

#include "common/for_each.h"
#include "graph/gather.h"
#include "kernels/spmm_smem/ranges.h"

namespace gcnrt {
namespace {

constexpr int kEdgesPerGroup = 8;  // Starting a group and writing its sum take about as long as so many edges.
constexpr int kMostShortEdges = 32;
constexpr int kUsesBits = 10, kMostUses = (1 << kUsesBits) - 1;

// The range of each group.
Buffer<int> cut_into_ranges(const Context& context, const Buffer<Group>& list, int ranges) {
  const Group* const groups = list.data();
  const int64_t count = list.size();
  const auto offsets = offsets_of<int64_t>(
      context, count, [=] GCNRT_HD(int64_t i) { return int64_t{groups[i].end} - groups[i].begin + kEdgesPerGroup; });
  const int64_t* const work = offsets.data();
  return tabulate<int>(context, count, [=] GCNRT_HD(int64_t i) { return int(work[i] * ranges / work[count]); });
}

// A run is the edges of one range from one source.
struct SourceRuns {
  SortedPairs<uint64_t> edges;  // (range, source), and the position in the CSR.
  Buffer<int> runs_before, starts;
  int column_bits;
};

SourceRuns find_source_runs(const Context& context, const Csr& csr, const Buffer<Group>& list, const int* range_of,
                            const RangeSpec& spec) {
  const int edges = csr.indices.size(), column_bits = ceil_log2(spec.column_count);
  SortedPairs<uint64_t> pairs{{context, edges}, {context, edges}};
  uint64_t* const keys = pairs.keys.data();
  int* const positions = pairs.values.data();
  const Group* const groups = list.data();
  const int* const indices = csr.indices.data();
  for_each(context, list.size(), [=] GCNRT_HD(int64_t i) {
    for (int edge = groups[i].begin; edge < groups[i].end; ++edge)
      keys[edge] = uint64_t(range_of[i]) << column_bits | indices[edge], positions[edge] = edge;
  });
  pairs = sort_pairs(context, keys, positions, edges, ceil_log2(spec.count) + column_bits);
  const uint64_t* const sorted = pairs.keys.data();
  const auto heads = offsets_of<int>(context, edges + int64_t{1}, [=] GCNRT_HD(int64_t edge) {
    return edge == 0 || edge == edges || sorted[edge] != sorted[edge - 1];
  });
  return {pairs, heads, selected(context, heads), column_bits};
}

// Fills in the residents, and returns each edge's code in the order of the CSR.
Buffer<int> choose_residents(const Context& context, const SourceRuns& runs, Ranges& ranges) {
  const int count = runs.starts.size() - 1, edges = runs.edges.keys.size(), capacity = ranges.capacity;
  const int column_bits = runs.column_bits;
  const uint64_t* const keys = runs.edges.keys.data();
  const int *const starts = runs.starts.data(), *const positions = runs.edges.values.data();
  const auto rarity = tabulate<uint64_t>(context, count, [=] GCNRT_HD(int64_t run) {
    return keys[starts[run]] >> column_bits << kUsesBits | std::max(kMostUses - (starts[run + 1] - starts[run]), 0);
  });
  const auto ranked = sort_pairs(context, rarity.data(), count_up(context, count).data(), count,
                                 ceil_log2(ranges.list.size()) + kUsesBits);
  const uint64_t* const ranks = ranked.keys.data();
  const int* const ranked_runs = ranked.values.data();
  Range* const list = ranges.list.data();
  // A source that is gathered once gains nothing.
  for_each(context, ranges.list.size(), [=] GCNRT_HD(int64_t range) {
    const uint64_t first = uint64_t(range) << kUsesBits;
    list[range].residents =
        lesser(capacity, count_below(ranks, count, first + kMostUses - 1) - count_below(ranks, count, first));
  });
  const Buffer<int> run_codes(context, count), edge_codes(context, edges);
  int *const residents = ranges.residents.data(), *const by_run = run_codes.data(), *const by_edge = edge_codes.data();
  for_each(context, count, [=] GCNRT_HD(int64_t rank) {
    const uint64_t range = ranks[rank] >> kUsesBits;
    const int run = ranked_runs[rank], place = rank - count_below(ranks, count, range << kUsesBits);
    const int source = keys[starts[run]] & ((uint64_t{1} << column_bits) - 1);
    if (place < list[range].residents) residents[range * capacity + place] = source;
    by_run[run] = place < list[range].residents ? code_of_place(place) : source;
  });
  const int* const runs_before = runs.runs_before.data();
  for_each(context, edges,
           [=] GCNRT_HD(int64_t edge) { by_edge[positions[edge]] = by_run[runs_before[edge + 1] - 1]; });
  return edge_codes;
}

// A batch without a remote neighbour need not wait for L2. Returns each group's number of those.
Buffer<int> put_remote_first(const Context& context, const Buffer<int>& unsorted, Ranges& ranges) {
  ranges.codes = {context, unsorted.size()}, ranges.positions = {context, unsorted.size()};
  const Group* const groups = ranges.groups.list.data();
  const int* const from = unsorted.data();
  int *const codes = ranges.codes.data(), *const positions = ranges.positions.data();
  return tabulate<int>(context, ranges.groups.list.size(), [=] GCNRT_HD(int64_t i) {
    int front = groups[i].begin, back = groups[i].end;
    for (int edge = groups[i].begin; edge < groups[i].end; ++edge) {
      const int to = from[edge] >= 0 ? front++ : --back;
      codes[to] = from[edge], positions[to] = edge;
    }
    return front - groups[i].begin;
  });
}

// Sub-warps wait for each other, so neighbours in the list have like numbers of edges, and of remote ones.
void put_longest_first(const Context& context, const int* range_of, const int* remote, Ranges& ranges) {
  constexpr int kCountBits = 8, kMost = (1 << kCountBits) - 1, kShortBit = 2 * kCountBits, kRangeBit = kShortBit + 1;
  constexpr int kLikeEdges = 8;
  const Buffer<Group> unsorted = ranges.groups.list;
  const Group* const groups = unsorted.data();
  const int count = unsorted.size();
  const auto keys = tabulate<uint64_t>(context, count, [=] GCNRT_HD(int64_t i) {
    const int edges = groups[i].end - groups[i].begin,
              is_short = edges <= kMostShortEdges && groups[i].slot == Group::kNone;
    const int shortness = std::max(kMost - int(ceil_div(edges, kLikeEdges)), 0),
              nearness = std::max(kMost - remote[i], 0);
    return uint64_t(range_of[i]) << kRangeBit | is_short << kShortBit | shortness << kCountBits | nearness;
  });
  const auto sorted = sort_pairs(context, keys.data(), count_up(context, count).data(), count,
                                 ceil_log2(ranges.list.size()) + kRangeBit);
  const uint64_t* const sorted_keys = sorted.keys.data();
  const int* const order = sorted.values.data();
  ranges.groups.list = tabulate<Group>(context, count, [=] GCNRT_HD(int64_t i) { return groups[order[i]]; });
  ranges.middles =
      tabulate<int>(context, count, [=] GCNRT_HD(int64_t i) { return groups[order[i]].begin + remote[order[i]]; });
  Range* const list = ranges.list.data();
  for_each(context, ranges.list.size(), [=] GCNRT_HD(int64_t range) {
    const auto start = [&](int half) {
      return count_below(sorted_keys, count, uint64_t(2 * range + half) << kShortBit);
    };
    list[range] = {start(0), start(1), start(2), list[range].residents};
  });
}

}  // namespace

Ranges build_ranges(const Context& context, const Csr& csr, const RangeSpec& spec) {
  Ranges ranges{};
  ranges.groups =
      build_groups(context, {csr.indptr.data(), spec.order.data(), csr.rows(), spec.group_size, false, std::nullopt});
  ranges.list = zeros<Range>(context, spec.count);
  ranges.capacity = spec.capacity;
  ranges.residents = {context, int64_t{spec.count} * spec.capacity};
  ranges.id = Selection::new_id();
  const Buffer<int> range_of = cut_into_ranges(context, ranges.groups.list, spec.count);
  const Buffer<int> codes =
      choose_residents(context, find_source_runs(context, csr, ranges.groups.list, range_of.data(), spec), ranges);
  const Buffer<int> remote = put_remote_first(context, codes, ranges);
  put_longest_first(context, range_of.data(), remote.data(), ranges);
  return ranges;
}

Buffer<int> decode_neighbours(const Context& context, const Ranges& ranges) {
  const Buffer<int> decoded(context, ranges.codes.size());
  int* const neighbours = decoded.data();
  const int *const codes = ranges.codes.data(), *const residents = ranges.residents.data(), capacity = ranges.capacity;
  const Range* const list = ranges.list.data();
  const Group* const groups = ranges.groups.list.data();
  for_each(context, ranges.list.size(), [=] GCNRT_HD(int64_t range) {
    for (int i = list[range].first; i < list[range].end; ++i) {
      for (int edge = groups[i].begin; edge < groups[i].end; ++edge)
        neighbours[edge] = codes[edge] >= 0 ? codes[edge] : residents[range * capacity + place_of_code(codes[edge])];
    }
  });
  return decoded;
}

}  // namespace gcnrt
