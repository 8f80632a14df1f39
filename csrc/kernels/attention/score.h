// An edge's score and its derivatives.
#pragma once

#include "kernels/attention/attention.h"
#include "kernels/edge_pass/running_softmax.h"

namespace gcnrt {

// The Lane of an operand that is one Wide number for each head. Every lane of the head holds it, and the first writes.
template <class Number>
struct HeadLane {
  using Scalar = Number;
  using W = Number;
  using Vector = W[1];

  template <class>
  struct Slice {
    W value;

    GCNRT_HD W operator[](int) const { return value; }
  };

  int head;
  bool writes;

  template <class Body>
  GCNRT_HD void each(const Body& body) const {
    body(0);
  }

  GCNRT_HD Slice<W> load(const Heads& matrix, int row, bool wanted = true) const {
    return {wanted ? *matrix.at<W>(row, head) : 0};
  }

  GCNRT_HD void reload(Slice<W>& slice, const Heads& matrix, int row, bool wanted) const {
    if (wanted) slice.value = *matrix.at<W>(row, head);
  }

  template <class Value>
  GCNRT_HD void store(const Heads& matrix, int row, const Value& value) const {
    if (writes) *const_cast<W*>(matrix.at<W>(row, head)) = value(0);
  }
};

template <class Lane, Score kScore, bool kGeneral>
class Scorer {
 public:
  using W = typename Lane::W;
  static constexpr bool kAdditive = kScore == Score::kAdditive, kHasVector = kScore == Score::kGatv2;
  using KeyLane = std::conditional_t<kAdditive, HeadLane<W>, Lane>;
  using Slice = typename KeyLane::template Slice<typename KeyLane::Scalar>;
  using Vector = typename KeyLane::Vector;

  GCNRT_HD static KeyLane key_lane(const Lane& lane) {
    if constexpr (kAdditive) {
      return {lane.head, lane.leads()};
    } else {
      return lane;
    }
  }

  GCNRT_HD Scorer(const Lane& lane, const Attention& attention)
      : factor_((kScore == Score::kDot ? attention.scale : attention.slope).template as<W>()) {
#ifdef __CUDA_ARCH__
    // This adds zero. A constant that the compiler can see through is loaded again for each column.
    if constexpr (kHasVector && sizeof(W) == 4) factor_ = __int_as_float(__float_as_int(factor_) + (lane.head >> 31));
#endif
    if constexpr (kHasVector) lane.template read<W>(attention.vector, 0, vector_);
  }

  // This lane's part of the score. It leaves in `joined` what the derivatives need: the key for a dot product, and
  // otherwise its sum with the query.
  GCNRT_HD W part(const Lane& lane, const Attention& attention, const Slice& query, const Slice& key,
                  const Visit& visit, Vector& joined) const {
    const KeyLane keys = key_lane(lane);
    keys.each([&](int i) { joined[i] = key[i]; });
    if (kGeneral && attention.edge_key.data) {
      const Slice term = keys.load(attention.edge_key, visit.edge, visit.wanted);
      keys.each([&](int i) { joined[i] += term[i]; });
    }
    if constexpr (kScore == Score::kDot) {
      return lane.dot([&](int i) { return query[i]; }, [&](int i) { return joined[i]; });
    } else {
      keys.each([&](int i) { joined[i] += query[i]; });
      const auto activated = [&](int i) { return joined[i] > 0 ? joined[i] : rounded_product(joined[i], factor_); };
      if constexpr (kAdditive) {
        return activated(0);
      } else {
        return lane.dot([&](int i) { return vector_[i]; }, activated);
      }
    }
  }

  // Turns parts into scores, and sums the `others` over the head's lanes too. The whole warp must call it together.
  template <int kCount>
  GCNRT_HD void complete(const Lane& lane, W (&scores)[kCount], auto&... others) const {
    if constexpr (!kAdditive) {
      lane.add_across(scores, others...);
    } else if constexpr (sizeof...(others) > 0) {
      lane.add_across(others...);
    }
    unrolled<kCount>(
        [&](int u) { scores[u] = capped(kScore == Score::kDot ? rounded_product(scores[u], factor_) : scores[u]); });
  }

  // The scale, or the negative slope.
  GCNRT_HD W factor() const { return factor_; }

  // The factor of column i in the score that all edges share, and that a row's gradient therefore gets once.
  GCNRT_HD W shared_factor(int i) const {
    return kScore == Score::kDot ? factor_ : kHasVector ? vector_[kHasVector ? i : 0] : 1;
  }

 private:
  W factor_;
  W vector_[kHasVector ? Lane::kSize : 1] = {};
};

}  // namespace gcnrt
