// What a generated pass (see edge_pass.h) is made of, on either device. gcnrt/ops/programs/source.py writes the pass.
#pragma once

#include "kernels/edge_pass/running_softmax.h"

namespace gcnrt {

struct EdgeTypes {
  const int64_t* of_edges = nullptr;
  int count = 0;

  // Negative if there is nothing to load. A type out of range is never followed.
  GCNRT_HD int at(const Visit& visit) const {
    const int64_t type = visit.wanted ? of_edges[visit.edge] : -1;
    return uint64_t(type) < uint64_t(count) ? int(type) : -1;
  }
};

// The operands, and then the results.
template <int kCount>
struct ProgramTensors {
  Heads at[kCount];
};

// A pass has tensors of several types, and so sees its Lane as `Typed`, which has the same members.
template <class Typed, class Lane>
GCNRT_HD auto load_columns(const Lane& lane, const Heads& tensor, int row, bool wanted) {
  return reinterpret_bits<Typed>(lane).load(tensor, row, wanted);
}

template <class Typed, class Lane, class Value>
GCNRT_HD void store_columns(const Lane& lane, const Heads& tensor, int row, const Value& value) {
  reinterpret_bits<Typed>(lane).store(tensor, row, value);
}

// For tensors with one number for all of a head's columns.
template <class T, class Lane>
GCNRT_HD Wide<T> load_number(const Lane& lane, const Heads& tensor, int row, bool wanted) {
  return wanted ? widen(*tensor.at<T>(row, lane.head)) : 0;
}

template <class T, class Lane>
GCNRT_HD void store_number(const Lane& lane, const Heads& tensor, int row, Wide<T> value) {
  if (lane.leads()) *const_cast<T*>(tensor.at<T>(row, lane.head)) = narrow<T>(value);
}

// The sum over a head's columns. On a GPU, the whole warp must call it together.
template <class W, class Lane, class Value>
GCNRT_HD W total_of(const Lane& lane, const Value& value) {
  W sum = 0;
#ifdef __CUDA_ARCH__
  lane.each([&](int i) { sum += lane.holds(i) ? value(i) : 0; });
#pragma unroll
  for (int distance = 1; distance < lane.lanes; distance *= 2) sum += __shfl_xor_sync(kWholeWarp, sum, distance);
#else
  lane.each([&](int i) { sum += value(i); });
#endif
  return sum;
}

// The parts of a split row are kept in the widest type of its State.
template <class Kept, class Body, class... W>
GCNRT_HD void keep(const Body& body, W&... values) {
  const auto one = [&](auto& value) {
    Kept kept = value;
    body(kept);
    value = kept;
  };
  (one(values), ...);
}

// A NaN wins.
template <class W>
GCNRT_HD W larger(W a, W b) {
  return b > a || b != b ? b : a;
}

template <class W>
GCNRT_HD W smaller(W a, W b) {
  return b < a || b != b ? b : a;
}

// An extreme, and how many edges attain it.
template <class W, bool kIsMax>
struct Extreme {
  W value, ties;

  GCNRT_HD void clear() { value = kIsMax ? -INFINITY : INFINITY, ties = 0; }

  GCNRT_HD void merge(const Extreme& other) {
    const W best = kIsMax ? larger(value, other.value) : smaller(value, other.value);
    ties = (value == best ? ties : 0) + (other.value == best ? other.ties : 0);
    value = best;
  }
};

// Welford's running mean and sum of squared deviations. Values are measured from the first, because far from the
// origin a mean's own rounding would pass for a deviation.
template <class W>
struct Moments {
  W origin, mean, squares;

  GCNRT_HD void clear() { origin = mean = squares = 0; }

  // After `count` others. `share` is one over that number with this one.
  GCNRT_HD void add(W value, W count, W share) {
    origin = count == 0 ? value : origin;
    const W step = (value - origin) - mean;
    mean += step * share;
    squares += step * ((value - origin) - mean);
  }

  // `share` is the other's part of both counts.
  GCNRT_HD void merge(const Moments& other, W count, W share) {
    origin = count == 0 ? other.origin : origin;
    const W step = (other.origin - origin) + (other.mean - mean);
    mean += step * share;
    squares += other.squares + step * step * (count * share);
  }
};

}  // namespace gcnrt
