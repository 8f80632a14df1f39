// The CPU's Lane: up to kMostHeadWidth consecutive columns of one head. lane.cuh describes the members.
#pragma once

#include "kernels/edge_pass/edge_pass.h"

namespace gcnrt {

template <class T>
struct CpuLane {
  using Scalar = T;
  using W = Wide<T>;
  static constexpr int kSize = kMostHeadWidth;
  using Vector = W[kSize];

  template <class U>
  struct Slice {
    const U* values;

    W operator[](int i) const { return widen(values[i]); }
  };

  int head, width, first;

  int size() const { return lesser(kSize, width - first); }
  bool leads() const { return first == 0; }
  bool in_head() const { return first < width; }
  void advance() { first += kSize; }

  template <class Body>
  void each(const Body& body) const {
    for (int i = 0, count = size(); i < count; ++i) body(i);
  }

  // The order of the additions is spelled out, so that every pass that repeats a score gets the same bits.
  template <class First, class Second>
  W dot(const First& first, const Second& second) const {
    constexpr int kAtOnce = 8;
    W sums[kAtOnce] = {};
    const int count = size();
    int i = 0;
    for (; i + kAtOnce <= count; i += kAtOnce) {
      for (int j = 0; j < kAtOnce; ++j) sums[j] += first(i + j) * second(i + j);
    }
    W rest = 0;
    for (; i < count; ++i) rest += first(i) * second(i);
    return ((sums[0] + sums[4]) + (sums[1] + sums[5])) + ((sums[2] + sums[6]) + (sums[3] + sums[7])) + rest;
  }

  void add_across(auto&...) const {}
  W total(W value) const { return value; }

  template <class U = T>
  Slice<U> load(const Heads& matrix, int row, bool wanted = true) const {
    static constexpr U kZeros[kSize] = {};
    return {wanted ? matrix.at<U>(row, head) + first : kZeros};
  }

  void reload(Slice<T>& slice, const Heads& matrix, int row, bool wanted) const { slice = load(matrix, row, wanted); }

  template <class U>
  void read(const Heads& matrix, int row, Vector& values) const {
    const Slice<U> slice = load<U>(matrix, row);
    each([&](int i) { values[i] = slice[i]; });
  }

  template <class U = T, class Value>
  void store(const Heads& matrix, int row, const Value& value) const {
    U* const to = const_cast<U*>(matrix.at<U>(row, head)) + first;
    each([&](int i) { to[i] = narrow<U>(value(i)); });
  }
};

}  // namespace gcnrt
