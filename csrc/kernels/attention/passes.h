// Attention's three passes, for either device. With weights a, dropout factors d and messages m, the gradient g of a
// target gives each of its edges the pull p = d (g . m), and the edge's score the gradient a (p - sum of a p).
#pragma once

#include "kernels/attention/score.h"

namespace gcnrt {

// Only the general form has edge terms and dropout, whose tests alone would double the work of an edge.
template <class LaneType, Score kScore, bool kGeneral>
struct AttentionBase : Attention {
  using Lane = LaneType;
  using W = typename Lane::W;
  using Scoring = Scorer<Lane, kScore, kGeneral>;
  using KeySlice = typename Scoring::Slice;
  using Slice = typename Lane::template Slice<typename Lane::Scalar>;
  using Overall = Nothing;
  static constexpr bool kKeyIsValue = kScore == Score::kGatv2 && !kGeneral;
  // The registers that an edge in flight takes decide how many can be. benchmarks/attention.py sets these.
  static constexpr int kEdgeBytes = sizeof(Slice) + (kKeyIsValue ? 0 : sizeof(KeySlice));
  static constexpr int kInFlight = sizeof(W) == 8 ? 1 : kEdgeBytes <= 36 && !kGeneral ? 4 : 2;
  static constexpr int kResidentBlocks = sizeof(W) == 8 ? 1 : Lane::kSize <= 4 && !kGeneral ? 3 : 2;

  struct alignas(2 * sizeof(W)) Statistics {
    W peak, inverse;
  };

  // An additive query rides along, which saves the pass over sources a load for each edge.
  struct alignas(16) Record {
    W peak, inverse, mean_pull, query;
  };

  struct Source {
    KeySlice own_key;
    Slice value;

    GCNRT_HD const KeySlice& key() const {
      if constexpr (kKeyIsValue) {
        return value;
      } else {
        return own_key;
      }
    }
  };

  // In a contiguous [rows, heads] array.
  template <class Item>
  GCNRT_HD Item* at(void* items, const Lane& lane, int row) const {
    return const_cast<Item*>(Heads{items, shape.heads, 1}.at<Item>(row, lane.head));
  }

  GCNRT_HD void fetch(const Lane& lane, const Visit& visit, Source& source) const {
    if constexpr (!kKeyIsValue) Scoring::key_lane(lane).reload(source.own_key, key, visit.neighbour, visit.wanted);
    lane.reload(source.value, value, visit.neighbour, visit.wanted);
  }

  GCNRT_HD void leave(const Lane&, int, const Overall&) const {}

  GCNRT_HD W kept(const Lane& lane, const Visit& visit) const {
    return kGeneral && dropout.seed ? dropout.template factor<W>(visit.edge, lane.head) : 1;
  }

  GCNRT_HD void message(const Lane& lane, const Slice& values, const Visit& visit, typename Lane::Vector& sum) const {
    lane.each([&](int i) { sum[i] = values[i]; });
    if (!kGeneral || !edge_value.data) return;
    const Slice term = lane.load(edge_value, visit.edge, visit.wanted);
    lane.each([&](int i) { sum[i] += term[i]; });
  }

  // This lane's part of g . m.
  GCNRT_HD W agreement(const Lane& lane, const Slice& gradient, const Slice& values, const Visit& visit) const {
    typename Lane::Vector sum;
    message(lane, values, visit, sum);
    return lane.dot([&](int i) { return gradient[i]; }, [&](int i) { return sum[i]; });
  }
};

template <class Lane, Score kScore, bool kGeneral>
struct Attend : AttentionBase<Lane, kScore, kGeneral> {
  using Base = AttentionBase<Lane, kScore, kGeneral>;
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

  // The peak is raised once for the batch. It passes over a NaN, which its weight then spreads.
  template <int kCount>
  GCNRT_HD void add(const Lane& lane, const Own& own, const Loaded (&loaded)[kCount], const Visit (&visits)[kCount],
                    State& state, Nothing) const {
    W scores[kCount], peak = state.peak;
    unrolled<kCount>([&](int u) {
      typename Scoring::Vector joined;
      scores[u] = own.scorer.part(lane, *this, own.query, loaded[u].key(), visits[u], joined);
    });
    own.scorer.complete(lane, scores);
    unrolled<kCount>([&](int u) { peak = visits[u].wanted && scores[u] > peak ? scores[u] : peak; });
    const W rescaling = exp_of(state.peak - peak);
    state.peak = peak, state.total *= rescaling;
    lane.each([&](int i) { state.sums[i] *= rescaling; });
    unrolled<kCount>([&](int u) {
      if (!visits[u].wanted) return;
      const W fresh = exp_of(scores[u] - peak), weight = fresh * this->kept(lane, visits[u]);
      typename Lane::Vector message;
      this->message(lane, loaded[u].value, visits[u], message);
      state.total += fresh;
      lane.each([&](int i) { state.sums[i] += message[i] * weight; });
    });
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

// What more values of this total weight are measured from, as they join a running mean. The mean of edges that they
// outweigh may be far larger than they are, and would take their digits.
template <class W>
GCNRT_HD W pivot_for(W mean, W total, W weight) {
  return weight > total ? 0 : mean;
}

// `excess` is their weighted sum over that pivot. Returns how far the mean has moved.
template <class W>
GCNRT_HD W add_to_mean(W& mean, W& total, W weight, W pivot, W excess) {
  const W before = mean;
  excess += total * (mean - pivot), total += weight;
  mean = pivot + excess / (total == 0 ? 1 : total);
  return mean - before;
}

// The query's gradient, and each target's mean pull. That mean is not known until the row ends, so it is kept as a
// running mean, as in Welford's covariance, beside the sums of a (p - mean) c and of a c, where c is the score's
// derivative. Sums of a p c would cancel where values lie far from the origin.
//
// A leaky ReLU's c is its slope, plus one minus its slope where it is positive. Only the latter counts, because the
// a (p - mean) add up to zero.
template <class Lane, Score kScore, bool kGeneral>
struct GradientByTarget : AttentionBase<Lane, kScore, kGeneral> {
  using Base = AttentionBase<Lane, kScore, kGeneral>;
  using W = typename Lane::W;
  using Scoring = typename Base::Scoring;
  using Loaded = typename Base::Source;
  static constexpr int kInFlight = lesser(Base::kInFlight, kScore == Score::kDot ? 2 : 4);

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

  template <class Excess>
  GCNRT_HD static void move_mean(const Lane& lane, State& state, W weight, const Excess& excess_over) {
    const W pivot = pivot_for(state.mean_pull, state.total, weight);
    const W shift = add_to_mean(state.mean_pull, state.total, weight, pivot, excess_over(pivot));
    Scoring::key_lane(lane).each([&](int i) { state.pulled[i] -= shift * state.plain[i]; });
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

  template <int kCount>
  GCNRT_HD void add(const Lane& lane, const Own& own, const Loaded (&loaded)[kCount], const Visit (&visits)[kCount],
                    State& state, Nothing) const {
    typename Scoring::Vector joined[kCount];
    W scores[kCount], pulls[kCount], weights[kCount], weight = 0;
    unrolled<kCount>([&](int u) {
      pulls[u] = this->agreement(lane, own.gradient, loaded[u].value, visits[u]);
      scores[u] = own.scorer.part(lane, *this, own.query, loaded[u].key(), visits[u], joined[u]);
    });
    own.scorer.complete(lane, scores, pulls);
    unrolled<kCount>([&](int u) {
      weights[u] = exp_of(scores[u] - own.statistics.peak) * own.statistics.inverse;
      if constexpr (kGeneral) pulls[u] = rounded_product(pulls[u], this->kept(lane, visits[u]));
      if (visits[u].wanted) weight += weights[u];
    });
    move_mean(lane, state, weight, [&](W pivot) {
      W excess = 0;
      unrolled<kCount>([&](int u) { excess += visits[u].wanted ? weights[u] * (pulls[u] - pivot) : 0; });
      return excess;
    });
    unrolled<kCount>([&](int u) {
      if (!visits[u].wanted) return;
      const W grad_score = weights[u] * (pulls[u] - state.mean_pull);
      Scoring::key_lane(lane).each([&](int i) {
        if constexpr (kScore == Score::kDot) {
          state.pulled[i] += grad_score * joined[u][i], state.plain[i] += weights[u] * joined[u][i];
        } else {
          const W is_positive = joined[u][i] > 0;
          state.pulled[i] += grad_score * is_positive, state.plain[i] += weights[u] * is_positive;
        }
      });
    });
  }

  GCNRT_HD void merge(const Lane& lane, State& state, const State& other) const {
    move_mean(lane, state, other.total, [&](W pivot) { return other.total * (other.mean_pull - pivot); });
    const W excess = other.mean_pull - state.mean_pull;
    Scoring::key_lane(lane).each([&](int i) {
      state.pulled[i] += other.pulled[i] + other.plain[i] * excess;
      state.plain[i] += other.plain[i];
    });
  }

  GCNRT_HD void finish(const Lane& lane, int row, const State& state) const {
    const auto keys = Scoring::key_lane(lane);
    const Scoring scorer(lane, *this);
    const W bend = kScore == Score::kDot ? 1 : 1 - scorer.factor();
    keys.store(gradients.query, row, [&](int i) { return state.pulled[i] * bend * scorer.shared_factor(i); });
    if (!lane.leads()) return;
    const auto [peak, inverse] = statistics_of(lane, row);
    const W query = Scoring::kAdditive ? keys.load(this->query, row)[0] : 0;
    *this->template at<typename Base::Record>(gradients.records, lane, row) = {peak, inverse, state.mean_pull, query};
  }
};

// Every other gradient.
template <class Lane, Score kScore, bool kGeneral>
struct GradientBySource : AttentionBase<Lane, kScore, kGeneral> {
  using Base = AttentionBase<Lane, kScore, kGeneral>;
  using W = typename Lane::W;
  using Scoring = typename Base::Scoring;
  using Record = typename Base::Record;
  static constexpr int kInFlight = sizeof(W) == 8 ? 1 : Scoring::kAdditive && !kGeneral ? 4 : 2;

  struct State {
    typename Lane::Vector value;
    typename Scoring::Vector key;

    template <class Body>
    GCNRT_HD void values(const Lane& lane, const Body& body) {
      lane.each([&](int i) { body(value[i]); });
      Scoring::key_lane(lane).each([&](int i) { body(key[i]); });
    }
  };

  struct Overall {
    W vector[Scoring::kHasVector ? Lane::kSize : 1];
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

  GCNRT_HD Own open(const Lane& lane, int row) const {
    Own own{{lane, *this}, {}};
    Base::fetch(lane, {true, row, 0}, own.source);
    return own;
  }

  GCNRT_HD void fetch(const Lane& lane, const Visit& visit, Loaded& loaded) const {
    lane.reload(loaded.gradient, gradients.grad_y, visit.neighbour, visit.wanted);
    if constexpr (!Scoring::kAdditive) lane.reload(loaded.query, this->query, visit.neighbour, visit.wanted);
    if (visit.wanted) loaded.record = *this->template at<Record>(gradients.records, lane, visit.neighbour);
  }

  template <int kCount>
  GCNRT_HD void add(const Lane& lane, const Own& own, const Loaded (&loaded)[kCount], const Visit (&visits)[kCount],
                    State& state, Overall& overall) const {
    typename Scoring::Vector joined[kCount];
    W scores[kCount], pulls[kCount];
    unrolled<kCount>([&](int u) {
      typename Base::KeySlice query = loaded[u].query;
      if constexpr (Scoring::kAdditive) query = {loaded[u].record.query};
      pulls[u] = this->agreement(lane, loaded[u].gradient, own.source.value, visits[u]);
      scores[u] = own.scorer.part(lane, *this, query, own.source.key(), visits[u], joined[u]);
    });
    own.scorer.complete(lane, scores, pulls);
    unrolled<kCount>([&](int u) {
      if (visits[u].wanted)
        add_edge(lane, own.scorer, loaded[u], visits[u], joined[u], scores[u], pulls[u], state, overall);
    });
  }

  GCNRT_HD void add_edge(const Lane& lane, const Scoring& scorer, const Loaded& loaded, const Visit& visit,
                         const typename Scoring::Vector& joined, W score, W agreement, State& state,
                         Overall& overall) const {
    const W kept = this->kept(lane, visit), weight = exp_of(score - loaded.record.peak) * loaded.record.inverse;
    const W pull = kGeneral ? rounded_product(agreement, kept) : agreement;
    const W grad_score = weight * (pull - loaded.record.mean_pull), share = weight * kept;
    const W leaked = grad_score * scorer.factor();
    const auto grad_message = [&](int i) { return share * loaded.gradient[i]; };
    const auto grad_key = [&](int i) {  // But for the shared factor.
      return kScore == Score::kDot ? grad_score * loaded.query[i] : joined[i] > 0 ? grad_score : leaked;
    };
    const auto keys = Scoring::key_lane(lane);
    lane.each([&](int i) { state.value[i] += grad_message(i); });
    keys.each([&](int i) { state.key[i] += grad_key(i); });
    if constexpr (Scoring::kHasVector) lane.each([&](int i) { overall.vector[i] += grad_key(i) * joined[i]; });
    if (kGeneral && gradients.edge_key.data)
      keys.store(gradients.edge_key, visit.edge, [&](int i) { return grad_key(i) * scorer.shared_factor(i); });
    if (kGeneral && gradients.edge_value.data) lane.store(gradients.edge_value, visit.edge, grad_message);
  }

  GCNRT_HD void merge(const Lane& lane, State& state, const State& other) const {
    lane.each([&](int i) { state.value[i] += other.value[i]; });
    Scoring::key_lane(lane).each([&](int i) { state.key[i] += other.key[i]; });
  }

  GCNRT_HD void finish(const Lane& lane, int row, State& state) const {
    const auto keys = Scoring::key_lane(lane);
    const Scoring scorer(lane, *this);
    keys.each([&](int i) { state.key[i] *= scorer.shared_factor(i); });
    if constexpr (Scoring::kAdditive) {
      if (gradients.projection.to_key.data) {
        add_projected(lane, gradients.projection.to_key, state.key[0], state);
        add_projected(lane, gradients.projection.to_query, *gradients.query.template at<W>(row, lane.head), state);
      }
    } else {
      if (!gradients.key.data) lane.each([&](int i) { state.value[i] += state.key[i]; });
    }
    lane.store(gradients.value, row, [&](int i) { return state.value[i]; });
    if (gradients.key.data) keys.store(gradients.key, row, [&](int i) { return state.key[i]; });
  }

  GCNRT_HD void leave(const Lane& lane, int seat, const Overall& overall) const {
    if constexpr (Scoring::kHasVector) {
      if (gradients.vector.data)
        lane.template store<W>(gradients.vector, seat, [&](int i) { return overall.vector[i]; });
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
