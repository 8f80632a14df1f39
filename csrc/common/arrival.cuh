// Lets the last of several producers finish their common work, which saves a second launch.
#pragma once

#include <cuda_runtime.h>

namespace gcnrt {

// Publishes what this thread, and those that it has synchronised with, wrote. The last arrival leaves the counter at
// zero, as gpu::zeroed_counters needs.
__device__ inline bool is_last_to_arrive(unsigned* counter, unsigned expected) {
  unsigned earlier;
  asm volatile("atom.release.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(earlier)
               : "l"(counter), "r"(expected - 1)
               : "memory");
  return earlier == expected - 1;
}

// Only the last arrival pays for this, since it empties the multiprocessor's L1.
__device__ inline void acquire_others_writes() {
#if __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12080
  asm volatile("fence.acquire.gpu;" ::: "memory");
#else
  __threadfence();
#endif
}

}  // namespace gcnrt
