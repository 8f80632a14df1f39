// A warp's lanes on either device, so that the CPU runs, and CI tests, the kernels that a GPU gives to whole warps.
// Code outside `each_lane` is uniform: every lane runs it on the same values. Include this only in *_hd.cpp files.
#pragma once

#include <array>

#include "common/cpu_tasks.h"
#include "common/for_each.h"

#ifdef __CUDA_ARCH__
#define GCNRT_UNROLL _Pragma("unroll")
#define GCNRT_VECTORISE _Pragma("unroll")
#else
#define GCNRT_UNROLL
#define GCNRT_VECTORISE _Pragma("omp simd")
#endif

namespace gcnrt::geometry {

#ifdef __CUDA_ARCH__

// A value for each lane, of which a lane may index only its own.
template <class T>
struct Lanes {
  T own;

  __device__ T& operator[](int) { return own; }
  __device__ const T& operator[](int) const { return own; }
  __device__ T of_lane(int lane) const { return __shfl_sync(kWholeWarp, own, lane); }
  __device__ Lanes shifted_up() const { return {__shfl_up_sync(kWholeWarp, own, 1)}; }
};

template <class Body>
__device__ __forceinline__ void each_lane(const Body& body) {
  body(int(threadIdx.x % kWarpLanes));
}

template <class Predicate>
__device__ __forceinline__ uint32_t ballot(const Predicate& holds) {
  return __ballot_sync(kWholeWarp, holds(int(threadIdx.x % kWarpLanes)));
}

template <class Predicate>
__device__ __forceinline__ bool any_lane(const Predicate& holds) {
  return ballot(holds) != 0;
}

// Shares the items below `count` among the lanes.
template <class Body>
__device__ __forceinline__ void each_item(int count, const Body& body) {
  for (int item = threadIdx.x % kWarpLanes; item < count; item += kWarpLanes) body(item);
}

__device__ inline int first_lane(uint32_t lanes) { return __ffs(lanes) - 1; }

#else

template <class T>
struct Lanes {
  T all[kWarpLanes];

  T& operator[](int lane) { return all[lane]; }
  const T& operator[](int lane) const { return all[lane]; }
  T of_lane(int lane) const { return all[lane]; }

  Lanes shifted_up() const {
    Lanes shifted;
    shifted[0] = all[0];
    for (int lane = 1; lane < kWarpLanes; ++lane) shifted[lane] = all[lane - 1];
    return shifted;
  }
};

template <class Body>
void each_lane(const Body& body) {
  for (int lane = 0; lane < kWarpLanes; ++lane) body(lane);
}

template <class Predicate>
uint32_t ballot(const Predicate& holds) {
  uint32_t lanes = 0;
  static constexpr auto kBits = [] {  // With a table in place of a shift, the loop is vectorised.
    std::array<uint32_t, kWarpLanes> bits{};
    for (int lane = 0; lane < kWarpLanes; ++lane) bits[lane] = 1u << lane;
    return bits;
  }();
#pragma omp simd reduction(| : lanes)
  for (int lane = 0; lane < kWarpLanes; ++lane) lanes |= -uint32_t{holds(lane)} & kBits[lane];
  return lanes;
}

template <class Predicate>
bool any_lane(const Predicate& holds) {
  int count = 0;
  for (int lane = 0; lane < kWarpLanes; ++lane) count += holds(lane);
  return count > 0;
}

template <class Body>
void each_item(int count, const Body& body) {
  for (int item = 0; item < count; ++item) body(item);
}

inline int first_lane(uint32_t lanes) { return __builtin_ctz(lanes); }

#endif

template <class Body>
void for_each_on_cpu(const Context& context, int64_t count, int64_t work, const Body& body) {
  const int threads = useful_threads(context, count, lesser<int64_t>(work, 1 << 24));
  run_even_ranges(context, threads, count, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) body(item);
  });
}

// As `for_each`, for items that each cost about `work` operations, so that a few repay the CPU's threads.
template <class Body>
void for_each_costly(const Context& context, int64_t count, int64_t work, const Body& body) {
  if (context.on_gpu()) return for_each(context, count, body);
  for_each_on_cpu(context, count, work, body);
}

#ifdef __CUDACC__
template <class Body>
__global__ void for_each_warp_kernel(int64_t count, Body body) {
  await_previous_kernel();
  if (thread_index() / kWarpLanes < count) body(thread_index() / kWarpLanes);
}
#endif

// The same, with a whole warp for each item.
template <class Body>
void for_each_warp(const Context& context, int64_t count, int64_t work, const Body& body) {
#ifdef __CUDACC__
  constexpr int kThreads = 128;
  if (context.on_gpu())
    return launch(context, for_each_warp_kernel<Body>, {ceil_div(count * kWarpLanes, kThreads), kThreads}, count, body);
#endif
  for_each_on_cpu(context, count, work, body);
}

}  // namespace gcnrt::geometry
