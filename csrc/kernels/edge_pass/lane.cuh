// One GPU thread's columns of one head. A head's lanes are adjacent threads, and so are a row's heads.
// NVRTC reads this file too.
#pragma once

#include "common/launch.cuh"
#include "common/pack.cuh"
#include "kernels/edge_pass/edge_pass.h"

namespace gcnrt {

template <class T, int kPack, int kVectors>
struct GpuLane {
  using Scalar = T;
  using W = Wide<T>;
  static constexpr int kSize = kPack * kVectors;
  using Vector = W[kSize];

  // Columns as they were loaded. They are widened when read, so that a load is not waited for until then.
  template <class U>
  struct Slice {
    Pack<U, kPack> packs[kVectors];

    __device__ W operator[](int i) const { return packs[i / kPack].wide(i % kPack); }
  };

  int head, width;
  int index, lanes;  // `lanes` is a power of two up to a warp wherever `total` is used.

  __device__ bool leads() const { return index == 0; }
  __device__ int column(int vector) const { return (vector * lanes + index) * kPack; }
  __device__ bool holds(int i) const { return column(i / kPack) < width; }  // If the width is whole packs.

  // For heads wider than their lanes.
  __device__ bool in_head() const { return column(0) < width; }
  __device__ void advance() { index += lanes * kVectors; }

  template <class Body>
  __device__ void each(const Body& body) const {
#pragma unroll
    for (int i = 0; i < kSize; ++i) body(i);
  }

  // The sum of first(i) * second(i) over this lane's columns. After `add_across`, its bits do not depend on kVectors.
  template <class First, class Second>
  __device__ W dot(const First& first, const Second& second) const {
    W sums[kVectors] = {};
    each([&](int i) { sums[i / kPack] = fma(W(first(i)), W(second(i)), sums[i / kPack]); });
#pragma unroll
    for (int half = kVectors / 2; half > 0; half /= 2) {
#pragma unroll
      for (int v = 0; v < half; ++v) sums[v] += sums[v + half];
    }
    return sums[0];
  }

  // Makes each number its sum over the head's lanes. The whole warp must call it together.
  template <int... kCounts>
  __device__ void add_across(W (&... numbers)[kCounts]) const {
#pragma unroll 1
    for (unsigned distance = lanes; distance /= 2;)
      (unrolled<kCounts>([&](int at) { numbers[at] += __shfl_xor_sync(kWholeWarp, numbers[at], distance); }), ...);
  }

  __device__ W total(W value) const {
    W sum[] = {value};
    add_across(sum);
    return sum[0];
  }

  // From a head that starts on a pack, and is padded with zeros to end on one. Zeros if not wanted.
  template <class U = T>
  __device__ Slice<U> load(const Heads& matrix, int row, bool wanted = true) const {
    Slice<U> slice{};
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      const U* const from = matrix.at<U>(row, head, column(v));
      if (wanted && column(v) < width) slice.packs[v] = Pack<U, kPack>::load(from);
    }
    return slice;
  }

  // The same, into a slice that began as zeros. It spares the branches and the clearing.
  __device__ void reload(Slice<T>& slice, const Heads& matrix, int row, bool wanted) const {
    const T* const first = matrix.at<T>(row, head, column(0));
    unrolled<kVectors>([&](int v) { slice.packs[v].load_if(wanted & (column(v) < width), first + v * lanes * kPack); });
  }

  // From a head of any width, which starts on a pack if its width is a multiple of one.
  template <class U>
  __device__ void read(const Heads& matrix, int row, Vector& values) const {
    if (width % kPack == 0) {
      const Slice<U> slice = load<U>(matrix, row);
      return each([&](int i) { values[i] = slice[i]; });
    }
    each([&](int i) {
      const int at = column(i / kPack) + i % kPack;
      values[i] = at < width ? widen(matrix.at<U>(row, head)[at]) : 0;
    });
  }

  // Writes value(i) into a contiguous matrix, and into its padding if it has any.
  template <class U = T, class Value>
  __device__ void store(const Heads& matrix, int row, const Value& value) const {
    U* const to = const_cast<U*>(matrix.at<U>(row, head));
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      if (column(v) >= width) return;
      W values[kPack];
#pragma unroll
      for (int i = 0; i < kPack; ++i) values[i] = value(v * kPack + i);
      if (matrix.head_stride % kPack == 0) {
        Pack<U, kPack>::of(values).store(to + column(v));
        continue;
      }
#pragma unroll
      for (int i = 0; i < kPack; ++i) {
        if (column(v) + i < width) to[column(v) + i] = narrow<U>(values[i]);
      }
    }
  }
};

}  // namespace gcnrt
