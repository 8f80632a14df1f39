// Attention's three passes, for either device. With weights a, dropout factors d and messages m, the gradient g of a
// target gives each of its edges the pull p = d (g . m), and the edge's score the gradient a (p - sum of a p).
#pragma once

#include "kernels/attention/score.h"

namespace gcnrt {

// Without kByEdge there are no edge terms and no dropout, whose tests alone would double the work of an edge.
template <class LaneType, Score kScore, bool kByEdge>
struct AttentionBase : Attention {
  using Lane = LaneType;
  using W = typename Lane::W;
  using Scoring = Scorer<Lane, kScore, kByEdge>;
  using KeySlice = typename Scoring::Slice;
  using Slice = typename Lane::template Slice<typename Lane::Scalar>;
  // The registers that an edge in flight takes decide how many can be. benchmarks/attention.py sets these.
  static constexpr int kEdgeBytes = sizeof(Slice) + sizeof(KeySlice);
  static constexpr int kInFlight = sizeof(W) == 8 ? 1 : kEdgeBytes <= 36 && !kByEdge ? 4 : 2;
  static constexpr int kResidentBlocks = sizeof(W) == 8                           ? 1
                                         : kEdgeBytes <= 20 && Lane::kSize <= 4   ? 4
                                         : kEdgeBytes <= 36 && Scoring::kAdditive ? 3
                                                                                  : 2;

  struct alignas(2 * sizeof(W)) Statistics {
    W peak, inverse;
  };

  // An additive query rides along, which saves the pass over sources a load for each edge.
  struct alignas(16) Record {
    W peak, inverse, mean_pull, query;
  };

  struct Source {
    KeySlice key;
    Slice value;
  };

  // In a contiguous [rows, heads] array.
  template <class Item>
  GCNRT_HD Item* at(void* items, const Lane& lane, int row) const {
    return const_cast<Item*>(Heads{items, shape.heads, 1}.at<Item>(row, lane.head));
  }

  GCNRT_HD Source source(const Lane& lane, int row, bool wanted) const {
    return {Scoring::key_lane(lane).load(key, row, wanted), lane.load(value, row, wanted)};
  }

  GCNRT_HD W kept(const Lane& lane, const Visit& visit) const {
    return kByEdge && dropout.seed ? dropout.template factor<W>(visit.edge, lane.head) : 1;
  }

  GCNRT_HD void message(const Lane& lane, const Slice& values, const Visit& visit, typename Lane::Vector& sum) const {
    lane.each([&](int i) { sum[i] = values[i]; });
    if (!kByEdge || !edge_value.data) return;
    const Slice term = lane.load(edge_value, visit.edge, visit.wanted);
    lane.each([&](int i) { sum[i] += term[i]; });
  }

  // g . m. On the GPU the whole warp must call it together.
  GCNRT_HD W agreement(const Lane& lane, const Slice& gradient, const Slice& values, const Visit& visit) const {
    typename Lane::Vector sum;
    message(lane, values, visit, sum);
    return lane.total(lane.dot([&](int i) { return gradient[i]; }, [&](int i) { return sum[i]; }));
  }
};

template <class Lane, Score kScore, bool kByEdge>
struct Attend : AttentionBase<Lane, kScore, kByEdge> {
  using Base = AttentionBase<Lane, kScore, kByEdge>;
  using W = typename Lane::W;
  using Scoring = typename Base::Scoring;
  using Loaded = typename Base::Source;

  struct State {
    W peak, total;
    typename Lane::Vector sums;

    template <class Body>
    GCNRT_HD void values(const Lane& lane, const Body& body) {
      body(peak), body(total);
      lane.each([&](int i) { body(sums[i]); });
    }
  };

  struct Own {
    Scoring scorer;
    typename Base::KeySlice query;
  };

  AttentionResult result;

  GCNRT_HD void clear(const Lane& lane, State& state) const {
    state.values(lane, [](W& value) { value = 0; });
    state.peak = -kLargest<W>;
  }

  GCNRT_HD Own open(const Lane& lane, int row) const {
    return {{lane, *this}, Scoring::key_lane(lane).load(this->query, row)};
  }

  GCNRT_HD Loaded fetch(const Lane& lane, int, const Visit& visit) const {
    return this->source(lane, visit.neighbour, visit.wanted);
  }

  GCNRT_HD void add(const Lane& lane, const Own& own, const Loaded& loaded, const Visit& visit, State& state) const {
    typename Scoring::Vector joined;
    const W score = own.scorer.score(lane, *this, own.query, loaded.key, visit, joined);
    const Rescaling<W> by = raise_peak(state.peak, visit.wanted ? score : W(-INFINITY));
    const W weight = by.fresh * this->kept(lane, visit);
    typename Lane::Vector message;
    this->message(lane, loaded.value, visit, message);
    state.total = state.total * by.old + by.fresh;
    lane.each([&](int i) { state.sums[i] = state.sums[i] * by.old + message[i] * weight; });
  }

  GCNRT_HD void merge(const Lane& lane, State& state, const State& other) const {
    const Rescaling<W> by = raise_peak(state.peak, other.peak);
    state.total = state.total * by.old + other.total * by.fresh;
    lane.each([&](int i) { state.sums[i] = state.sums[i] * by.old + other.sums[i] * by.fresh; });
  }

  GCNRT_HD void finish(const Lane& lane, int row, const State& state) const {
    const W inverse = inverse_or_zero(state.total);
    if (lane.leads()) {
      *this->template at<typename Base::Statistics>(this->statistics, lane, row) = {state.peak, inverse};
    }
    typename Lane::Vector bias;
    result.bias.data ? lane.template read<W>(result.bias, 0, bias) : lane.each([&](int i) { bias[i] = 0; });
    lane.store(result.y, row, [&](int i) { return state.sums[i] * inverse + bias[i]; });
  }
};

// The query's gradient, and each target's mean pull. That mean is not known until the row ends, so it is kept as a
// running mean, as in Welford's covariance, beside the sums of a (p - mean) c and of a c, where c is the score's
// derivative. Sums of a p c would cancel where values lie far from the origin.
template <class Lane, Score kScore, bool kByEdge>
struct GradientByTarget : AttentionBase<Lane, kScore, kByEdge> {
  using Base = AttentionBase<Lane, kScore, kByEdge>;
  using W = typename Lane::W;
  using Scoring = typename Base::Scoring;
  using Loaded = typename Base::Source;

  struct State {
    W total, mean_pull;
    typename Scoring::Vector pulled, plain;

    template <class Body>
    GCNRT_HD void values(const Lane& lane, const Body& body) {
      body(total), body(mean_pull);
      Scoring::key_lane(lane).each([&](int i) { body(pulled[i]), body(plain[i]); });
    }
  };

  struct Own {
    Scoring scorer;
    typename Base::KeySlice query;
    typename Base::Slice gradient;
    typename Base::Statistics statistics;
  };

  AttentionGradients gradients;

  GCNRT_HD typename Base::Statistics statistics_of(const Lane& lane, int row) const {
    return *this->template at<typename Base::Statistics>(this->statistics, lane, row);
  }

  // Returns how far it moved.
  GCNRT_HD static W move_mean(State& state, W weight, W pull) {
    const W before = state.mean_pull;
    state.total += weight;
    state.mean_pull += (pull - before) * (state.total == 0 ? 0 : weight / state.total);
    return state.mean_pull - before;
  }

  GCNRT_HD void clear(const Lane& lane, State& state) const {
    state.values(lane, [](W& value) { value = 0; });
  }

  GCNRT_HD Own open(const Lane& lane, int row) const {
    return {{lane, *this},
            Scoring::key_lane(lane).load(this->query, row),
            lane.load(gradients.grad_y, row),
            statistics_of(lane, row)};
  }

  GCNRT_HD Loaded fetch(const Lane& lane, int, const Visit& visit) const {
    return this->source(lane, visit.neighbour, visit.wanted);
  }

  GCNRT_HD void add(const Lane& lane, const Own& own, const Loaded& loaded, const Visit& visit, State& state) const {
    typename Scoring::Vector joined;
    const W score = own.scorer.score(lane, *this, own.query, loaded.key, visit, joined);
    const W pull = this->agreement(lane, own.gradient, loaded.value, visit) * this->kept(lane, visit);
    if (!visit.wanted) return;
    const W weight = exp_of(score - own.statistics.peak) * own.statistics.inverse;
    const W shift = move_mean(state, weight, pull), excess = pull - state.mean_pull;
    Scoring::key_lane(lane).each([&](int i) {
      const W term = weight * own.scorer.by_query(joined, i);
      state.pulled[i] += term * excess - shift * state.plain[i];
      state.plain[i] += term;
    });
  }

  GCNRT_HD void merge(const Lane& lane, State& state, const State& other) const {
    const W shift = move_mean(state, other.total, other.mean_pull), excess = other.mean_pull - state.mean_pull;
    Scoring::key_lane(lane).each([&](int i) {
      state.pulled[i] += other.pulled[i] + other.plain[i] * excess - shift * state.plain[i];
      state.plain[i] += other.plain[i];
    });
  }

  GCNRT_HD void finish(const Lane& lane, int row, const State& state) const {
    const auto keys = Scoring::key_lane(lane);
    keys.store(gradients.query, row, [&](int i) { return state.pulled[i]; });
    if (!lane.leads()) return;
    const auto [peak, inverse] = statistics_of(lane, row);
    const W query = Scoring::kAdditive ? keys.load(this->query, row)[0] : 0;
    *this->template at<typename Base::Record>(gradients.records, lane, row) = {peak, inverse, state.mean_pull, query};
  }
};

// Every other gradient.
template <class Lane, Score kScore, bool kByEdge>
struct GradientBySource : AttentionBase<Lane, kScore, kByEdge> {
  using Base = AttentionBase<Lane, kScore, kByEdge>;
  using W = typename Lane::W;
  using Scoring = typename Base::Scoring;
  using Record = typename Base::Record;
  static constexpr int kInFlight = sizeof(W) == 8 ? 1 : Base::kEdgeBytes <= 20 && Lane::kSize <= 4 && !kByEdge ? 4 : 2;

  struct State {
    typename Lane::Vector value;
    typename Scoring::Vector key;
    W vector[Scoring::kHasVector ? Lane::kSize : 1];

    template <class Body>
    GCNRT_HD void values(const Lane& lane, const Body& body) {
      lane.each([&](int i) { body(value[i]); });
      Scoring::key_lane(lane).each([&](int i) { body(key[i]); });
      if constexpr (Scoring::kHasVector) lane.each([&](int i) { body(vector[i]); });
    }
  };

  struct Own {
    Scoring scorer;
    typename Base::Source source;
  };

  struct Loaded {
    Record record;
    typename Base::KeySlice query;
    typename Base::Slice gradient;
  };

  AttentionGradients gradients;

  GCNRT_HD void clear(const Lane& lane, State& state) const {
    state.values(lane, [](W& value) { value = 0; });
  }

  GCNRT_HD Own open(const Lane& lane, int row) const { return {{lane, *this}, this->source(lane, row, true)}; }

  GCNRT_HD Loaded fetch(const Lane& lane, int, const Visit& visit) const {
    Loaded loaded{{}, {}, lane.load(gradients.grad_y, visit.neighbour, visit.wanted)};
    if (visit.wanted) loaded.record = *this->template at<Record>(gradients.records, lane, visit.neighbour);
    if constexpr (!Scoring::kAdditive) loaded.query = lane.load(this->query, visit.neighbour, visit.wanted);
    return loaded;
  }

  GCNRT_HD void add(const Lane& lane, const Own& own, Loaded loaded, const Visit& visit, State& state) const {
    if constexpr (Scoring::kAdditive) loaded.query = {loaded.record.query};
    typename Scoring::Vector joined;
    const W score = own.scorer.score(lane, *this, loaded.query, own.source.key, visit, joined);
    const W kept = this->kept(lane, visit),
            pull = this->agreement(lane, loaded.gradient, own.source.value, visit) * kept;
    if (!visit.wanted) return;
    const W weight = exp_of(score - loaded.record.peak) * loaded.record.inverse;
    const W grad_score = weight * (pull - loaded.record.mean_pull), share = weight * kept;
    const auto grad_message = [&](int i) { return share * loaded.gradient[i]; };
    const auto grad_key = [&](int i) { return grad_score * own.scorer.by_key(joined, loaded.query, i); };
    const auto keys = Scoring::key_lane(lane);
    lane.each([&](int i) { state.value[i] += grad_message(i); });
    keys.each([&](int i) { state.key[i] += grad_key(i); });
    if constexpr (Scoring::kHasVector) {
      lane.each([&](int i) { state.vector[i] += grad_score * own.scorer.by_vector(joined, i); });
    }
    if (kByEdge && gradients.edge_key.data) keys.store(gradients.edge_key, visit.edge, grad_key);
    if (kByEdge && gradients.edge_value.data) lane.store(gradients.edge_value, visit.edge, grad_message);
  }

  GCNRT_HD void merge(const Lane& lane, State& state, const State& other) const {
    lane.each([&](int i) { state.value[i] += other.value[i]; });
    Scoring::key_lane(lane).each([&](int i) { state.key[i] += other.key[i]; });
    if constexpr (Scoring::kHasVector) lane.each([&](int i) { state.vector[i] += other.vector[i]; });
  }

  GCNRT_HD void finish(const Lane& lane, int row, State& state) const {
    if constexpr (Scoring::kAdditive) {
      if (gradients.projection.to_key.data) {
        add_projected(lane, gradients.projection.to_key, state.key[0], state);
        add_projected(lane, gradients.projection.to_query, *gradients.query.template at<W>(row, lane.head), state);
      }
    }
    lane.store(gradients.value, row, [&](int i) { return state.value[i]; });
    Scoring::key_lane(lane).store(gradients.key, row, [&](int i) { return state.key[i]; });
    if constexpr (Scoring::kHasVector) {
      if (gradients.vector.data) lane.template store<W>(gradients.vector, row, [&](int i) { return state.vector[i]; });
    }
  }

  GCNRT_HD static void add_projected(const Lane& lane, const Heads& onto, W gradient, State& state) {
    typename Lane::Vector direction;
    lane.template read<W>(onto, 0, direction);
    lane.each([&](int i) { state.value[i] += gradient * direction[i]; });
  }
};

// Calls run(plain, general) with both forms of the pass that the call names.
template <class Lane, class Run>
void with_attention_pass(const AttentionCall& call, const Run& run) {
  const auto with_score = [&]<Score kScore>() {
    const auto both = [&]<template <class, Score, bool> class Pass>(const auto& results) {
      run(Pass<Lane, kScore, false>{{call.attention}, results}, Pass<Lane, kScore, true>{{call.attention}, results});
    };
    if (call.pass == AttentionPass::kForward) return both.template operator()<Attend>(call.result);
    if (call.pass == AttentionPass::kByTarget) return both.template operator()<GradientByTarget>(call.gradients);
    both.template operator()<GradientBySource>(call.gradients);
  };
  if (call.attention.score == Score::kAdditive) return with_score.template operator()<Score::kAdditive>();
  if (call.attention.score == Score::kGatv2) return with_score.template operator()<Score::kGatv2>();
  with_score.template operator()<Score::kDot>();
}

}  // namespace gcnrt
