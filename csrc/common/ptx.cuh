// Named wrappers of PTX instructions. Addresses in shared memory are 32-bit.
// NVRTC reads this file, so it may use nothing of the standard library but <cstdint>.
#pragma once

#include <cstdint>

namespace gcnrt {

// On Hopper a kernel may be set up while the one before it still runs, which hides a microsecond or two. Every kernel
// that `launch` starts calls this before it touches what an earlier one may still use, and reads through plain
// pointers: a read-only load could be moved above the wait.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

namespace ptx {

__device__ inline uint32_t shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// On sm_120 a copy to the cluster's memory is a system call, for which the driver sets gigabytes aside.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
#define GCNRT_TO_THIS_BLOCK ".shared::cta.global.mbarrier::complete_tx::bytes"
#else
#define GCNRT_TO_THIS_BLOCK ".shared::cluster.global.mbarrier::complete_tx::bytes"
#endif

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
    while (!has_ended(parity)) {
    }
  }

  // The same, but a wait of some ten seconds ends the kernel with an error instead of hanging the GPU.
  __device__ void wait_or_trap(int parity) {
    constexpr int64_t kMostCycles = int64_t{1} << 34;
    if (has_ended(parity)) return;
    for (const int64_t start = clock64(); !has_ended(parity);) {
      if (clock64() - start > kMostCycles) __trap();
    }
  }

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
  __device__ void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address()), "r"(bytes) : "memory");
  }

  // Announces bytes without arriving.
  __device__ void expect(int bytes) {
    asm volatile("mbarrier.expect_tx.shared.b64 [%0], %1;" ::"r"(address()), "r"(bytes) : "memory");
  }

  // The box of a matrix's tensor map that starts at (line, element). `to` is a multiple of 128.
  __device__ void tma_copy_box(void* to, const void* map, int element, int line) {
    asm volatile("cp.async.bulk.tensor.2d" GCNRT_TO_THIS_BLOCK " [%0], [%1, {%2, %3}], [%4];"
                 :
                 : "r"(shared_address(to)), "l"(map), "r"(element), "r"(line), "r"(address())
                 : "memory");
  }

  // Both addresses and the size are multiples of 16.
  __device__ void tma_copy(void* to, const void* from, int bytes) {
    asm volatile("cp.async.bulk" GCNRT_TO_THIS_BLOCK " [%0], [%1], %2, [%3];"
                 :
                 : "r"(shared_address(to)), "l"(from), "r"(bytes), "r"(address())
                 : "memory");
  }
#endif

 private:
  __device__ uint32_t address() const { return shared_address(&state_); }

  __device__ bool has_ended(int parity) {
    uint32_t ended;
    asm volatile(
#if __CUDA_ARCH__ >= 900
        "{ .reg .pred ended; mbarrier.try_wait.parity.shared.b64 ended, [%1], %2; selp.b32 %0, 1, 0, ended; }"
#else
        "{ .reg .pred ended; mbarrier.test_wait.parity.shared.b64 ended, [%1], %2; selp.b32 %0, 1, 0, ended; }"
#endif
        : "=r"(ended)
        : "r"(address()), "r"(parity)
        : "memory");
    return ended;
  }

  uint64_t state_;
};

#undef GCNRT_TO_THIS_BLOCK

// The reverse of `tma_copy_box`.
__device__ inline void tma_store_box(const void* from, const void* map, int element, int line) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3]; cp.async.bulk.commit_group;"
               :
               : "l"(map), "r"(element), "r"(line), "r"(shared_address(from))
               : "memory");
}

// Until all but this thread's latest stores have read their shared memory.
template <int kStillPending>
__device__ void wait_for_store_reads() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kStillPending) : "memory");
}

// __syncthreads for one of the block's groups of kThreads.
template <int kThreads>
__device__ void sync_threads(int group = 0) {
  asm volatile("bar.sync %0, %1;" ::"r"(1 + group), "n"(kThreads) : "memory");
}

// Counts towards that barrier, without waiting at it.
template <int kThreads>
__device__ void arrive_at_sync(int group) {
  asm volatile("bar.arrive %0, %1;" ::"r"(1 + group), "n"(kThreads) : "memory");
}

// Makes this thread's stores to shared memory visible to TMA and to wgmma.
__device__ inline void publish_stores() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

__device__ inline void publish_barriers() { publish_stores(); }

template <int kBytes>
__device__ void copy_async(void* to, const void* from) {
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared_address(to)), "l"(from), "n"(kBytes)
                 : "memory");
  }
}

// Writes 16 bytes, of which the first `bytes` are read and the others are zeros. Both addresses are aligned.
// kWholeLine also brings the rest of the 128 bytes around them into L2.
template <bool kWholeLine>
__device__ void copy_async_or_zeros(uint32_t to, uint64_t from, int bytes) {
  if constexpr (kWholeLine) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes) : "memory");
  } else {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes) : "memory");
  }
}

__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all but the latest committed groups.
template <int kStillPending>
__device__ void wait_for_committed() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kStillPending) : "memory");
}

__device__ inline void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// With no branch, which the compiler would give each of a batch's loads.
__device__ inline int load_or(bool wanted, const int* address, int otherwise) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.b32 %0, [%1]; }"
               : "+r"(otherwise)
               : "l"(address), "r"(int{wanted}));
  return otherwise;
}

// Two floats rounded to bfloat16, the first in the low half.
__device__ inline uint32_t round_pair(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ inline uint32_t round_half_pair(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ inline uint32_t round_to_tf32(float value) {
  uint32_t rounded;
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(value));
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(value));
#endif
  return rounded;
}

// Four matrices of 8 rows by 16 bytes. Lanes 8i to 8i + 7 name the rows of matrix i, and each lane gets a word of each.
__device__ __forceinline__ void load_matrices(uint32_t* words, uint32_t row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(row)
               : "memory");
}

// The same, with each matrix transposed.
__device__ __forceinline__ void load_transposed_matrices(uint32_t* words, uint32_t row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(row)
               : "memory");
}

// The reverse of `load_matrices`, from Hopper on.
__device__ __forceinline__ void store_matrices(uint32_t row, const uint32_t* words) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};"
               :
               : "r"(row), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
               : "memory");
}

// What tensor cores multiply.
enum class Input { kTf32, kFloat16, kBFloat16, kInt8, kE4M3, kE5M2 };

#define GCNRT_MMA(instruction, kind)                                                           \
  asm("mma.sync.aligned." instruction " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : kind(sums[0]), kind(sums[1]), kind(sums[2]), kind(sums[3])                             \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

// sums (16 x 8) += a * b, over 32 bytes of depth. The sums of int8 are int, and the others are float.
template <Input kInput, class Sum>
__device__ __forceinline__ void multiply_add(Sum* sums, const uint32_t* a, const uint32_t* b) {
  if constexpr (kInput == Input::kTf32) {
    GCNRT_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
  } else if constexpr (kInput == Input::kFloat16) {
    GCNRT_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  } else if constexpr (kInput == Input::kBFloat16) {
    GCNRT_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  } else {
    static_assert(kInput == Input::kInt8, "FP8 needs wgmma");
    GCNRT_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
  }
}

#undef GCNRT_MMA

}  // namespace ptx
}  // namespace gcnrt
