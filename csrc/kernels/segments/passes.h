// The passes of reduce.h.
#pragma once

#include "kernels/segments/reduce.h"

namespace gcnrt {

template <class LaneType, int kInFlight = 4>
struct ReduceSegments : SegmentReduction {
  using Lane = LaneType;
  using W = typename Lane::W;
  using Vector = typename Lane::Vector;
  static constexpr int kFanInBits = 6, kFanIn = 1 << kFanInBits;

  const int *keys, *items, *offsets;
  int positions;
  W* levels = nullptr;  // Level 1, then level 2, and so on.
  int making = 0;       // The level whose entries are the items, or 0 if the segments are.

  // The entries from `begin` up to `end`, without `gap` of them from `gap_begin`.
  struct Run {
    int begin, end, gap_begin, gap;

    GCNRT_HD int size() const { return end - begin - gap; }
    GCNRT_HD int operator[](int i) const { return begin + i + (begin + i >= gap_begin ? gap : 0); }
  };

  ReduceSegments(const SegmentReduction& reduction, const Grouping& segments)
      : SegmentReduction(reduction),
        keys(segments.keys.data()),
        items(segments.items.data()),
        offsets(segments.offsets.data()),
        positions(segments.keys.size()) {}

  GCNRT_HD int entries(int level) const { return int64_t{positions} >> kFanInBits * level; }

  GCNRT_HD Heads level_at(int level) const {
    int64_t before = 0;
    for (int lower = 1; lower < level; ++lower) before += entries(lower);
    return {levels + before * shape.width, shape.width, shape.width};
  }

  // Calls launch(pass, items) for each level and then for the segments.
  template <class Launch>
  void run(const Context& context, int segments, const Launch& launch) {
    const Buffer<W> memory(context, int64_t{positions / (kFanIn - 1)} * shape.width);
    levels = memory.data();
    for (making = 1; entries(making) > 0; ++making) launch(*this, entries(making));
    making = 0;
    launch(*this, segments);
  }

  // Unrolled, so that what is loaded stays in registers.
  template <class Body>
  GCNRT_HD static void in_flight(const Body& body) {
    static_assert(kInFlight == 1 || kInFlight == 4);
    body(0);
    if constexpr (kInFlight == 4) body(1), body(2), body(3);
  }

  template <class Slice>
  GCNRT_HD void include(const Lane& lane, const Slice& values, W weight, Vector& total) const {
    if (reducer != Reducer::kMax) return lane.each([&](int i) { total[i] += weight * values[i]; });
    lane.each([&](int i) { total[i] = values[i] > total[i] || values[i] != values[i] ? values[i] : total[i]; });
  }

  GCNRT_HD void add_rows(const Lane& lane, int segment, const Run& run, Vector& total) const {
    const auto extreme = lane.load(extremes, segment, reducer == Reducer::kTied);
    for (int first = 0; first < run.size(); first += kInFlight) {
      typename Lane::template Slice<typename Lane::Scalar> loaded[kInFlight];
      W factors[kInFlight];
      int from[kInFlight], of[kInFlight];
      // Past the end the last entry is loaded again, so that no load waits behind a branch.
      in_flight([&](int u) {
        const int position = run[lesser(first + u, run.size() - 1)];
        from[u] = rows ? rows[position] : position;
        of[u] = weights && items ? items[position] : position;
      });
      in_flight([&](int u) {
        loaded[u] = lane.load(x, from[u]);
        factors[u] = weights ? static_cast<const W*>(weights)[of[u] - (of[u] < weight_count ? 0 : weight_count)] : 1;
      });
      in_flight([&](int u) {
        if (first + u >= run.size()) return;
        if (reducer != Reducer::kTied) return include(lane, loaded[u], factors[u], total);
        lane.each([&](int i) { total[i] += loaded[u][i] == extreme[i]; });
      });
    }
  }

  GCNRT_HD void add_entries(const Lane& lane, int level, const Run& run, Vector& total) const {
    const Heads partial = level_at(level);
    for (int first = 0; first < run.size(); first += kInFlight) {
      typename Lane::template Slice<W> loaded[kInFlight];
      in_flight([&](int u) { loaded[u] = lane.template load<W>(partial, run[lesser(first + u, run.size() - 1)]); });
      in_flight([&](int u) {
        if (first + u < run.size()) include(lane, loaded[u], 1, total);
      });
    }
  }

  GCNRT_HD void operator()(const Lane& lane, int item) const {
    const int shift = kFanInBits * making, segment = making ? keys[item << shift] : item;
    if (making && (segment < 0 || segment != keys[((item + 1) << shift) - 1])) return;
    int begin = making ? item * kFanIn : offsets[item], end = making ? begin + kFanIn : offsets[item + 1];
    const int length = end - begin;
    Vector total;
    lane.each([&](int i) { total[i] = reducer == Reducer::kMax && length > 0 ? -INFINITY : 0; });
    for (int level = making ? making - 1 : 0; begin < end; ++level) {
      const int above_begin = ceil_div(begin, kFanIn), above_end = making ? above_begin : end / kFanIn;
      const Run run{begin, end, above_begin * kFanIn, above_begin < above_end ? (above_end - above_begin) * kFanIn : 0};
      level == 0 ? add_rows(lane, segment, run, total) : add_entries(lane, level, run, total);
      begin = above_begin, end = above_end;
    }
    if (making || reducer == Reducer::kTied) {
      return lane.template store<W>(making ? level_at(making) : result, item, [&](int i) { return total[i]; });
    }
    if (mean && length > 0) lane.each([&](int i) { total[i] /= length; });
    lane.store(result, item, [&](int i) { return total[i]; });
  }
};

template <class LaneType>
struct SpreadSegments : SegmentSpread {
  using Lane = LaneType;
  using W = typename Lane::W;

  GCNRT_HD void operator()(const Lane& lane, int row) const {
    const int segment = keys[row];
    const bool wanted = segment >= 0;
    const auto whole = lane.load(gradient, segment, wanted);
    if (reducer != Reducer::kMax || !wanted) {
      const W share = mean && wanted ? W(1) / (offsets[segment + 1] - offsets[segment]) : 1;
      return lane.store(result, row, [&](int i) { return whole[i] * share; });
    }
    const auto value = lane.load(x, row), extreme = lane.load(extremes, segment);
    const auto tied = lane.template load<W>(ties, segment);
    // In PyG a maximum of zero also ties with the zero that its result starts from.
    lane.store(result, row,
               [&](int i) { return (value[i] == extreme[i]) * (whole[i] / (tied[i] + (extreme[i] == 0))); });
  }
};

}  // namespace gcnrt
