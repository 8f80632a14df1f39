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

  template <class Value>
  GCNRT_HD void store(const Heads& matrix, int row, const Value& value) const {
    if (writes) *const_cast<W*>(matrix.at<W>(row, head)) = value(0);
  }
};

template <class Lane, Score kScore, bool kByEdge>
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
    if constexpr (kHasVector) lane.template read<W>(attention.vector, 0, vector_);
  }

  // Leaves in `joined` what the derivatives need: the key for a dot product, and otherwise its sum with the query.
  // On the GPU the whole warp must call it together.
  GCNRT_HD W score(const Lane& lane, const Attention& attention, const Slice& query, const Slice& key,
                   const Visit& visit, Vector& joined) const {
    const KeyLane keys = key_lane(lane);
    keys.each([&](int i) { joined[i] = key[i]; });
    if (kByEdge && attention.edge_key.data) {
      const Slice term = keys.load(attention.edge_key, visit.edge, visit.wanted);
      keys.each([&](int i) { joined[i] += term[i]; });
    }
    if constexpr (kScore == Score::kDot) {
      const W product = lane.dot([&](int i) { return query[i]; }, [&](int i) { return joined[i]; });
      return capped(rounded_product(lane.total(product), factor_));
    } else {
      keys.each([&](int i) { joined[i] += query[i]; });
      if constexpr (kAdditive) {
        return capped(by_vector(joined, 0));
      } else {
        const auto activated = [&](int i) { return by_vector(joined, i); };
        return capped(lane.total(lane.dot([&](int i) { return vector_[i]; }, activated)));
      }
    }
  }

  // The score's derivatives by column i of each operand.
  GCNRT_HD W by_vector(const Vector& joined, int i) const {
    return joined[i] > 0 ? joined[i] : rounded_product(joined[i], factor_);
  }

  GCNRT_HD W by_query(const Vector& joined, int i) const {
    if constexpr (kScore == Score::kDot) {
      return factor_ * joined[i];
    } else {
      return (joined[i] > 0 ? 1 : factor_) * (kHasVector ? vector_[kHasVector ? i : 0] : 1);
    }
  }

  GCNRT_HD W by_key(const Vector& joined, const Slice& query, int i) const {
    return kScore == Score::kDot ? factor_ * query[i] : by_query(joined, i);
  }

 private:
  W factor_;  // The scale, or the negative slope.
  W vector_[kHasVector ? Lane::kSize : 1] = {};
};

}  // namespace gcnrt
