// Named wrappers of PTX instructions. Addresses in shared memory are 32-bit.
#pragma once

#include <cstdint>

namespace gcnrt::ptx {

__device__ inline uint32_t shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// An mbarrier. A phase ends when the expected threads have arrived and the announced bytes have landed.
class Barrier {
 public:
  __device__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
  }

  __device__ void arrive() {
    asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(address()) : "memory");
  }

  // Arrives when this thread's earlier copy_async calls have landed.
  __device__ void arrive_after_copies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(address()) : "memory");
  }

  // Waits for the end of the latest phase with this parity.
  __device__ void wait(int parity) {
    for (uint32_t ended = 0; !ended;) {
      asm volatile(
#if __CUDA_ARCH__ >= 900
          "{ .reg .pred ended; mbarrier.try_wait.parity.shared.b64 ended, [%1], %2; selp.b32 %0, 1, 0, ended; }"
#else
          "{ .reg .pred ended; mbarrier.test_wait.parity.shared.b64 ended, [%1], %2; selp.b32 %0, 1, 0, ended; }"
#endif
          : "=r"(ended)
          : "r"(address()), "r"(parity)
          : "memory");
    }
  }

#if __CUDA_ARCH__ >= 900
  __device__ void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address()), "r"(bytes) : "memory");
  }

  // Both addresses and the size are multiples of 16.
  __device__ void bulk_copy(void* to, const void* from, int bytes) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 :
                 : "r"(shared_address(to)), "l"(from), "r"(bytes), "r"(address())
                 : "memory");
  }
#endif

 private:
  __device__ uint32_t address() const { return shared_address(&state_); }

  uint64_t state_;
};

// Makes initialised barriers visible to the bulk copy engine.
__device__ inline void publish_barriers() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

template <int kBytes>
__device__ void copy_async(void* to, const void* from) {
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared_address(to)), "l"(from), "n"(kBytes)
                 : "memory");
  }
}

__device__ inline void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Two floats rounded to bfloat16, the first in the low half.
__device__ inline uint32_t round_pair(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// sums (16 x 8) += a (16 x 16) * b (16 x 8), in bfloat16 with float32 sums.
__device__ inline void multiply_add(float (&sums)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

}  // namespace gcnrt::ptx
