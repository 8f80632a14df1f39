#include <algorithm>

#include "common/for_each.h"
#include "graph/gather.h"
#include "kernels/spmm_tc/tiles.h"

namespace gcnrt {
namespace {

constexpr int kPlaceBits = 6;
static_assert(1 << kPlaceBits == kWindowRows);

// Edges sorted by (window, column, place in the window). A run is the edges of one column of one window.
struct Runs {
  const uint64_t* keys;
  const int* positions;  // In the CSR.
  const int* starts;
  int count, column_bits;

  GCNRT_HD int window(int run) const { return keys[starts[run]] >> (kPlaceBits + column_bits); }
  GCNRT_HD int column(int run) const { return keys[starts[run]] >> kPlaceBits & ((uint64_t{1} << column_bits) - 1); }

  // Calls visit(place, position) for the first of each set of repeated edges.
  template <class Visit>
  GCNRT_HD void each_distinct_edge(int run, const Visit& visit) const {
    for (int edge = starts[run]; edge < starts[run + 1]; ++edge) {
      if (edge == starts[run] || keys[edge] != keys[edge - 1]) visit(keys[edge] % kWindowRows, positions[edge]);
    }
  }

  GCNRT_HD int distinct_edges(int run) const {
    int distinct = 0;
    each_distinct_edge(run, [&](int, int) { ++distinct; });
    return distinct;
  }
};

struct SortedEdges {
  SortedPairs<uint64_t> pairs;
  Buffer<int> run_starts;
  int column_bits;

  Runs runs() const {
    return {pairs.keys.data(), pairs.values.data(), run_starts.data(), int(run_starts.size() - 1), column_bits};
  }
};

// Of every `window_step`-th window.
SortedEdges sort_edges(const Context& context, const Csr& csr, int column_count, const int* order, int window_step) {
  const int *const indptr = csr.indptr.data(), *const indices = csr.indices.data();
  const int rows = csr.rows(), column_bits = ceil_log2(column_count);
  const int visits = ceil_div(ceil_div(rows, kWindowRows), window_step) * kWindowRows;
  const auto row_of = [=] GCNRT_HD(int visit) {
    const int64_t place = int64_t{visit} / kWindowRows * window_step * kWindowRows + visit % kWindowRows;
    return place >= rows ? -1 : order ? order[place] : int(place);
  };
  const auto edge_offsets = offsets_of<int>(context, visits, [=] GCNRT_HD(int64_t visit) {
    const int row = row_of(visit);
    return row < 0 ? 0 : indptr[row + 1] - indptr[row];
  });
  const int* const offsets = edge_offsets.data();
  const int edges = last_of(context, edge_offsets);
  SortedPairs<uint64_t> pairs{{context, edges}, {context, edges}};
  uint64_t* const keys = pairs.keys.data();
  int* const positions = pairs.values.data();
  for_each(context, edges, [=] GCNRT_HD(int64_t edge) {
    const int visit = segment_of(offsets, visits, edge), position = indptr[row_of(visit)] + (edge - offsets[visit]);
    positions[edge] = position;
    keys[edge] = (uint64_t(visit / kWindowRows) << column_bits | indices[position]) << kPlaceBits | visit % kWindowRows;
  });
  pairs = sort_pairs(context, keys, positions, edges, ceil_log2(visits) + column_bits);
  const uint64_t* const sorted = pairs.keys.data();
  const auto heads = offsets_of<int>(context, edges + 1, [=] GCNRT_HD(int64_t edge) {
    return edge == 0 || edge == edges || sorted[edge] >> kPlaceBits != sorted[edge - 1] >> kPlaceBits;
  });
  return {pairs, selected(context, heads), column_bits};
}

// Each window's first run, and then the number of runs.
Buffer<int> first_runs(const Context& context, Runs runs, int windows, int edges) {
  return tabulate<int>(context, windows + 1, [=] GCNRT_HD(int64_t window) {
    const int first_edge = count_below(runs.keys, edges, uint64_t(window) << (kPlaceBits + runs.column_bits));
    return count_below(runs.starts, runs.count, first_edge);
  });
}

// The offsets of the runs that go into tiles. A window with few sparse columns keeps them, which saves it a second
// pass; one with few dense columns keeps none.
Buffer<int> choose_columns(const Context& context, Runs runs, const int* first_run, int min_column_edges) {
  constexpr int kLeastDenseColumns = kStageColumns / 2, kDenseForEachSparse = 4;
  const auto dense_offsets = offsets_of<int>(
      context, runs.count, [=] GCNRT_HD(int64_t run) { return runs.distinct_edges(run) >= min_column_edges; });
  if (min_column_edges == 1) return dense_offsets;
  const int* const dense_before = dense_offsets.data();
  return offsets_of<int>(context, runs.count, [=] GCNRT_HD(int64_t run) {
    const int first = first_run[runs.window(run)], last = first_run[runs.window(run) + 1];
    const int dense = dense_before[last] - dense_before[first], sparse = last - first - dense;
    if (dense < kLeastDenseColumns) return false;
    return sparse <= kStageColumns + dense / kDenseForEachSparse || dense_before[run + 1] != dense_before[run];
  });
}

// Where the kept runs go.
struct Placement {
  Runs runs;
  const int *first_run, *kept_before, *first_stage;

  // Its index in `columns`, or -1 for a run that is not kept.
  GCNRT_HD int64_t slot(int run) const {
    if (kept_before[run + 1] == kept_before[run]) return -1;
    const int window = runs.window(run);
    return int64_t{first_stage[window]} * kStageColumns + kept_before[run] - kept_before[first_run[window]];
  }

  GCNRT_HD int kept(int window) const { return kept_before[first_run[window + 1]] - kept_before[first_run[window]]; }

  // Calls visit(word, bit, position) for each edge of a kept run.
  template <class Visit>
  GCNRT_HD void each_bit(int run, const Visit& visit) const {
    const int64_t at = slot(run);
    if (at < 0) return;
    runs.each_distinct_edge(run, [&](int place, int position) {
      const BitPlace bit = bit_place(place, at % kStageColumns);
      visit(at / kStageColumns * kWarpLanes + bit.lane, bit.bit, position);
    });
  }
};

// Returns a flag for each position of the CSR: whether a tile holds it.
Buffer<uint8_t> fill_stages(const Context& context, Placement placement, int windows, int edges, Tiles& tiles) {
  const auto flags = zeros<uint8_t>(context, edges);
  uint8_t* const in_tile = flags.data();
  int* const columns = tiles.columns.data();
  uint64_t* const bits = tiles.bits.data();
  for_each(context, placement.runs.count, [=] GCNRT_HD(int64_t run) {
    if (const int64_t slot = placement.slot(run); slot >= 0) columns[slot] = placement.runs.column(run);
    placement.each_bit(run, [&](int64_t word, int bit, int position) {
      atomic_or(bits + word, uint64_t{1} << bit);
      in_tile[position] = 1;
    });
  });
  // Padding repeats the window's own columns: one row of x for all of it would be a hot spot in L2.
  for_each(context, int64_t{windows} * kStageColumns, [=] GCNRT_HD(int64_t thread) {
    const int window = thread / kStageColumns, kept = placement.kept(window), slot = kept + thread % kStageColumns;
    int* const first = columns + int64_t{placement.first_stage[window]} * kStageColumns;
    if (slot < round_up(kept, kStageColumns)) first[slot] = first[slot % kept];
  });
  return flags;
}

void place_values(const Context& context, Placement placement, Tiles& tiles) {
  const uint64_t* const bits = tiles.bits.data();
  tiles.value_offsets = offsets_of<int>(context, tiles.bits.size(), [=] GCNRT_HD(int64_t word) {
    constexpr int kValuesInPack = kPackBytes / sizeof(float);
    if (word % kWarpLanes != kWarpLanes - 1) return count_bits(bits[word]);
    int before = 0;
    for (int64_t other = word - (kWarpLanes - 1); other < word; ++other) before += count_bits(bits[other]);
    return int(round_up(before + count_bits(bits[word]), kValuesInPack)) - before;
  });
  tiles.tile_positions = zeros<int>(context, last_of(context, tiles.value_offsets));
  const int* const offsets = tiles.value_offsets.data();
  int* const positions = tiles.tile_positions.data();
  for_each(context, placement.runs.count, [=] GCNRT_HD(int64_t run) {
    placement.each_bit(run, [&](int64_t word, int bit, int position) {
      positions[offsets[word] + bits_below(bits[word], bit)] = position;
    });
  });
}

void keep_remainder(const Context& context, const Csr& csr, const uint8_t* in_tile, Tiles& tiles) {
  const auto offsets =
      offsets_of<int>(context, csr.indices.size(), [=] GCNRT_HD(int64_t position) { return !in_tile[position]; });
  tiles.remainder_positions = selected(context, offsets);
  tiles.remainder = {gather(context, offsets.data(), csr.indptr),
                     gather(context, csr.indices.data(), tiles.remainder_positions)};
}

std::vector<Window> describe_windows(const Context& context, const int* first_stage, int windows, const Tiles& tiles) {
  const int *const indptr = tiles.remainder.indptr.data(), *const order = tiles.order.data();
  const int rows = tiles.remainder.rows();
  return download(context, tabulate<Window>(context, windows, [=] GCNRT_HD(int64_t window) {
                    Window result{first_stage[window + 1] - first_stage[window], 0};
                    for (int visit = window * kWindowRows; visit < rows && visit / kWindowRows == window; ++visit) {
                      const int row = order ? order[visit] : visit;
                      result.remainder_edges += indptr[row + 1] - indptr[row];
                    }
                    return result;
                  }));
}

}  // namespace

Tiles build_tiles(const Context& context, const Csr& csr, const TileSpec& spec) {
  const int windows = ceil_div(csr.rows(), kWindowRows), edges = csr.indices.size();
  const SortedEdges sorted = sort_edges(context, csr, spec.column_count, spec.order.data(), 1);
  const Buffer<int> first_run = first_runs(context, sorted.runs(), windows, edges);
  const Buffer<int> kept_before = choose_columns(context, sorted.runs(), first_run.data(), spec.min_column_edges);
  const Placement unstaged{sorted.runs(), first_run.data(), kept_before.data(), nullptr};
  const auto first_stage = offsets_of<int>(
      context, windows, [=] GCNRT_HD(int64_t window) { return ceil_div(unstaged.kept(window), kStageColumns); });
  const Placement placement{sorted.runs(), first_run.data(), kept_before.data(), first_stage.data()};
  const int64_t stages = last_of(context, first_stage);

  Tiles tiles{};
  tiles.id = Selection::new_id(), tiles.remainder_id = Selection::new_id();
  tiles.order = spec.order;
  tiles.columns = {context, stages * kStageColumns};
  tiles.bits = zeros<uint64_t>(context, stages * kWarpLanes);
  const Buffer<uint8_t> in_tile = fill_stages(context, placement, windows, edges, tiles);
  if (spec.weighted) place_values(context, placement, tiles);
  keep_remainder(context, csr, in_tile.data(), tiles);
  tiles.windows = describe_windows(context, first_stage.data(), windows, tiles);
  return tiles;
}

Census take_census(const Context& context, const Csr& csr, int column_count, const Buffer<int>& order) {
  constexpr int64_t kSampleEdges = 1 << 22;
  const int window_step = 1 + csr.indices.size() / kSampleEdges;
  const SortedEdges sorted = sort_edges(context, csr, column_count, order.data(), window_step);
  const Runs runs = sorted.runs();
  constexpr int kCopies = 64;  // Of the histogram, so that few threads contend for one counter.
  const auto counters = zeros<int>(context, kCopies * Census::kKinds);
  int* const counts = counters.data();
  for_each(context, runs.count, [=] GCNRT_HD(int64_t run) {
    atomic_add(counts + run % kCopies * Census::kKinds + runs.distinct_edges(run) - 1, 1);
  });
  const double scale = double(csr.indices.size()) / std::max<int64_t>(sorted.pairs.keys.size(), 1);
  const std::vector<int> found = download(context, counters);
  Census census;
  for (size_t i = 0; i < found.size(); ++i) census.columns[i % Census::kKinds] += scale * found[i];
  return census;
}

}  // namespace gcnrt
