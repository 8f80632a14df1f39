// The softmax of each column over the edges of each row: one pass for the rows' statistics, and one over the edges.
#pragma once

#include "common/operands.h"
#include "common/settings.h"
#include "kernels/edge_pass/running_softmax.h"

namespace gcnrt {

struct EdgeSoftmax {
  RowShape shape;  // Of one head.
  bool packed = false;
  EdgeList edges;         // Their targets are the traversal's rows.
  Heads logits, result;   // [edges, width]
  Heads peaks, inverses;  // Wide [rows, width]: scratch for the largest logits and the inverse denominators.
};

void edge_softmax_cpu(const Context& context, const EdgeSoftmax& softmax, const Traversal& traversal);
void edge_softmax_cuda(const Context& context, const EdgeSoftmax& softmax, const Traversal& traversal,
                       const Settings& settings);

template <class LaneType>
struct SoftmaxStatistics : EdgeSoftmax {
  using Lane = LaneType;
  using W = typename Lane::W;
  using Loaded = typename Lane::template Slice<typename Lane::Scalar>;
  static constexpr int kInFlight = 4, kResidentBlocks = 3;

  struct State {
    typename Lane::Vector peaks, totals;

    template <class Body>
    GCNRT_HD void values(const Lane& lane, const Body& body) {
      lane.each([&](int i) { body(peaks[i]), body(totals[i]); });
    }

    GCNRT_HD void include(int i, W peak, W total) {
      const Rescaling<W> by = raise_peak(peaks[i], peak);
      totals[i] = totals[i] * by.old + total * by.fresh;
    }
  };

  GCNRT_HD void clear(const Lane& lane, State& state) const {
    lane.each([&](int i) { state.peaks[i] = -kLargest<W>, state.totals[i] = 0; });
  }

  GCNRT_HD int open(const Lane&, int row) const { return row; }

  GCNRT_HD Loaded fetch(const Lane& lane, int, const Visit& visit) const {
    return lane.load(logits, visit.edge, visit.wanted);
  }

  GCNRT_HD void add(const Lane& lane, int, const Loaded& loaded, const Visit& visit, State& state) const {
    if (visit.wanted) lane.each([&](int i) { state.include(i, capped(loaded[i]), 1); });
  }

  GCNRT_HD void merge(const Lane& lane, State& state, const State& other) const {
    lane.each([&](int i) { state.include(i, other.peaks[i], other.totals[i]); });
  }

  GCNRT_HD void finish(const Lane& lane, int row, const State& state) const {
    lane.template store<W>(peaks, row, [&](int i) { return state.peaks[i]; });
    lane.template store<W>(inverses, row, [&](int i) { return inverse_or_zero(state.totals[i]); });
  }
};

template <class LaneType>
struct SoftmaxWeights : EdgeSoftmax {
  using Lane = LaneType;
  using W = typename Lane::W;

  GCNRT_HD void operator()(const Lane& lane, int edge) const {
    const int row = edges.targets[edge];
    const bool wanted = row >= 0;
    const auto logit = lane.load(logits, edge, wanted);
    const auto peak = lane.template load<W>(peaks, row, wanted), inverse = lane.template load<W>(inverses, row, wanted);
    lane.store(result, edge, [&](int i) { return exp_of(capped(logit[i]) - peak[i]) * inverse[i]; });
  }
};

}  // namespace gcnrt
