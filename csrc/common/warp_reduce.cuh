// Reductions of an integer over a whole warp. Every lane gets the result. Ampere has an instruction for each.
#pragma once

#include "common/launch.cuh"

namespace gcnrt {

template <class Integer>
__device__ Integer max_over_warp(Integer value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kWholeWarp, value);
#else
  for (int lanes = kWarpLanes / 2; lanes > 0; lanes /= 2) value = max(value, __shfl_xor_sync(kWholeWarp, value, lanes));
  return value;
#endif
}

__device__ inline int sum_over_warp(int value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(kWholeWarp, value);
#else
  for (int lanes = kWarpLanes / 2; lanes > 0; lanes /= 2) value += __shfl_xor_sync(kWholeWarp, value, lanes);
  return value;
#endif
}

}  // namespace gcnrt
