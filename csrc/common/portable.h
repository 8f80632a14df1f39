// What lets one source serve the host and the GPU.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define GCNRT_HD __host__ __device__
#else
#define GCNRT_HD
#endif

namespace gcnrt {

// Calls to CUDA code sit under `if constexpr (kWithCuda)`, so that a build without it needs no stubs.
inline constexpr bool kWithCuda = GCNRT_WITH_CUDA;
inline constexpr int kWarpLanes = 32;
inline constexpr int kPackBytes = 16;  // The widest load that one GPU thread can make.

template <class A, class B>
GCNRT_HD constexpr auto ceil_div(A value, B divisor) {
  return (value + divisor - 1) / divisor;
}

template <class A, class B>
GCNRT_HD constexpr auto round_up(A value, B multiple) {
  return ceil_div(value, multiple) * multiple;
}

template <class T>
GCNRT_HD constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

GCNRT_HD inline int count_bits(uint64_t word) {
#ifdef __CUDA_ARCH__
  return __popcll(word);
#else
  return __builtin_popcountll(word);
#endif
}

// The smallest n with 2^n >= value.
GCNRT_HD inline int ceil_log2(uint64_t value) {
#ifdef __CUDA_ARCH__
  return value <= 1 ? 0 : 64 - __clzll(value - 1);
#else
  return value <= 1 ? 0 : 64 - __builtin_clzll(value - 1);
#endif
}

// A bijection whose every output bit depends on every input bit (the SplitMix64 finaliser).
GCNRT_HD constexpr uint64_t scramble(uint64_t value) {
  value += 0x9e3779b97f4a7c15;
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

GCNRT_HD constexpr uint64_t scramble(uint32_t high, uint32_t low) { return scramble(uint64_t{high} << 32 | low); }

// The number of elements of a sorted array that are less than `value`.
template <class T>
GCNRT_HD int count_below(const T* sorted, int size, T value) {
  int low = 0;
  while (low < size) {
    const int middle = low + (size - low) / 2;
    if (sorted[middle] < value) {
      low = middle + 1;
    } else {
      size = middle;
    }
  }
  return low;
}

// The i for which offsets[i] <= position < offsets[i + 1].
GCNRT_HD inline int segment_of(const int* offsets, int segments, int position) {
  return count_below(offsets + 1, segments, position + 1);
}

template <class T>
GCNRT_HD void atomic_add(T* address, T value) {
#ifdef __CUDA_ARCH__
  atomicAdd(address, value);
#else
  __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
#endif
}

GCNRT_HD inline void atomic_or(uint64_t* address, uint64_t bits) {
#ifdef __CUDA_ARCH__
  atomicOr(reinterpret_cast<unsigned long long*>(address), bits);
#else
  __atomic_fetch_or(address, bits, __ATOMIC_RELAXED);
#endif
}

GCNRT_HD inline void atomic_min(int* address, int value) {
#ifdef __CUDA_ARCH__
  atomicMin(address, value);
#else
  int seen = __atomic_load_n(address, __ATOMIC_RELAXED);
  while (value < seen &&
         !__atomic_compare_exchange_n(address, &seen, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
#endif
}

}  // namespace gcnrt
