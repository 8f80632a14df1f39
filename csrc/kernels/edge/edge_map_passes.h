// The passes of edge_map.h, for either device.
#pragma once

#include "kernels/edge/edge_map.h"

namespace gcnrt {

// A lane's share of one operand at one edge.
template <class Lane>
struct Term {
  using W = typename Lane::W;

  typename Lane::template Slice<typename Lane::Scalar> columns;
  W shared;

  Term() = default;

  GCNRT_HD Term(const Lane& lane, const EdgeOperand& operand, int source, int target, int edge, bool wanted) {
    const int row = operand.place == Place::kSource ? source : operand.place == Place::kTarget ? target : edge;
    wanted = wanted && operand.values.data;
    columns = lane.load(operand.values, row, wanted && !operand.per_head);
    shared = wanted && operand.per_head ? *operand.values.at<W>(row, lane.head) : 0;
  }

  GCNRT_HD void spread(const Lane& lane, const EdgeOperand& operand, typename Lane::Vector& values) const {
    lane.each([&](int i) { values[i] = operand.per_head ? shared : columns[i]; });
  }
};

// A gate's result is one or zero.
template <class Lane>
GCNRT_HD void evaluate(const Lane& lane, const EdgeMap& map, const Term<Lane>& left, const Term<Lane>& right,
                       typename Lane::Vector& a) {
  typename Lane::Vector b;
  left.spread(lane, map.left, a);
  if (map.op == EdgeOp::kCopy) return;
  right.spread(lane, map.right, b);
  if (map.op == EdgeOp::kMul) return lane.each([&](int i) { a[i] *= b[i]; });
  if (map.op == EdgeOp::kSub) return lane.each([&](int i) { a[i] -= b[i]; });
  if (map.op == EdgeOp::kDiv) return lane.each([&](int i) { a[i] /= b[i]; });
  if (map.op == EdgeOp::kIfEqual) return lane.each([&](int i) { a[i] = a[i] == b[i]; });
  lane.each([&](int i) { a[i] += b[i]; });
  if (map.op == EdgeOp::kAddRelu) return lane.each([&](int i) { a[i] = a[i] < 0 ? 0 : a[i]; });
  if (map.op == EdgeOp::kIfSumPositive) return lane.each([&](int i) { a[i] = !(a[i] <= 0); });
}

template <class LaneType, bool kContracts>
struct MapEdges {
  using Lane = LaneType;
  using W = typename Lane::W;

  EdgeMap map;
  EdgeVisits edges;
  Heads result;

  GCNRT_HD void operator()(const Lane& lane, int visit) const {
    const int edge = edges.order ? edges.order[visit] : visit;
    const int source = edges.sources[edge], target = edges.targets[edge];
    typename Lane::Vector values;
    if constexpr (kContracts) {
      W sum = 0;
      for (Lane part = lane; part.in_head(); part.advance()) {
        compute(part, source, target, edge, values);
        sum += part.dot([&](int i) { return values[i]; }, [](int) { return W(1); });
      }
      sum = lane.total(sum);
      if (lane.leads()) static_cast<W*>(map.result)[int64_t{edge} * map.shape.heads + lane.head] = sum;
    } else {
      compute(lane, source, target, edge, values);
      lane.store(result, edge, [&](int i) { return values[i]; });
    }
  }

  GCNRT_HD void compute(const Lane& lane, int source, int target, int edge, typename Lane::Vector& values) const {
    if (source < 0) return lane.each([&](int i) { values[i] = 0; });
    const auto term = [&](const EdgeOperand& operand) { return Term<Lane>(lane, operand, source, target, edge, true); };
    const Term<Lane> left = term(map.left), right = term(map.right), gated = term(map.gated);
    evaluate(lane, map, left, right, values);
    if (!map.gated.values.data) return;
    typename Lane::Vector passed;
    gated.spread(lane, map.gated, passed);
    lane.each([&](int i) { values[i] = values[i] != 0 ? passed[i] : 0; });
  }
};

template <class LaneType>
struct ReduceEdges {
  using Lane = LaneType;
  using W = typename Lane::W;
  static constexpr int kInFlight = sizeof(W) == 8 ? 1 : Lane::kSize > 4 ? 2 : 4, kResidentBlocks = 3;
  static constexpr bool kSumsInRuns = true;

  struct State {
    typename Lane::Vector totals;

    template <class Body>
    GCNRT_HD void values(const Lane& lane, const Body& body) {
      lane.each([&](int i) { body(totals[i]); });
    }
  };

  struct Loaded {
    Term<Lane> left, right;
  };

  EdgeMap map;
  EdgeReduction reduction;
  const int* indptr;
  Heads result;

  GCNRT_HD void clear(const Lane& lane, State& state) const {
    const W start = reduction.reducer == Reducer::kSum ? 0 : reduction.reducer == Reducer::kMax ? -INFINITY : INFINITY;
    lane.each([&](int i) { state.totals[i] = start; });
  }

  GCNRT_HD int open(const Lane&, int row) const { return row; }

  GCNRT_HD Loaded fetch(const Lane& lane, int row, const Visit& visit) const {
    const bool forward = reduction.onto == Place::kTarget;
    const int source = forward ? visit.neighbour : row, target = forward ? row : visit.neighbour;
    return {{lane, map.left, source, target, visit.edge, visit.wanted},
            {lane, map.right, source, target, visit.edge, visit.wanted}};
  }

  GCNRT_HD void add(const Lane& lane, int, const Loaded& loaded, const Visit& visit, State& state) const {
    if (!visit.wanted) return;
    State message;
    evaluate(lane, map, loaded.left, loaded.right, message.totals);
    merge(lane, state, message);
  }

  // A NaN wins an extreme.
  GCNRT_HD void merge(const Lane& lane, State& state, const State& other) const {
    if (reduction.reducer == Reducer::kSum) return lane.each([&](int i) { state.totals[i] += other.totals[i]; });
    const bool is_max = reduction.reducer == Reducer::kMax;
    lane.each([&](int i) {
      const W value = other.totals[i], total = state.totals[i];
      state.totals[i] = (is_max ? value > total : value < total) || value != value ? value : total;
    });
  }

  GCNRT_HD void finish(const Lane& lane, int row, const State& state) const {
    const int degree = indptr[row + 1] - indptr[row];
    const W scale = reduction.mean ? W(1) / degree : 1;
    lane.store(result, row, [&](int i) { return degree == 0 ? 0 : state.totals[i] * scale; });
  }
};

}  // namespace gcnrt
