// The PTX that the product needs. Addresses in shared memory are 32-bit.
#pragma once

#include "kernels/mx/codes.cuh"
#include "kernels/mx/variant.h"

namespace gcnrt::mx {

// A warp's sums for one slab. Lane 4g + t holds, at 4j + 2h + e, row g + 8h at position 8j + 2t + e.
inline constexpr int kSlabSums = kWarpRows * kSlabColumns / kWarpLanes;

// A warp's rows of a for one slice. Lane 4g + t holds, in word 2c + h, row g + 8h from depth 16c + 4t.
struct Fragment {
  uint32_t words[4];
};

// Where a 16-byte chunk of a row of one step lies: wgmma's 128-byte swizzle, which also suits ldmatrix.
__device__ inline uint32_t swizzled(int row, int chunk) { return row * kStepDepth + (chunk ^ (row & 7)) * kPackBytes; }

// As in common/launch.cuh, which NVRTC cannot read.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Copies the first `bytes` of a chunk, and fills the rest with zeros.
__device__ inline void copy_chunk(uint32_t to, const void* from, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes) : "memory");
}

__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int kStillPending>
__device__ void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kStillPending) : "memory");
}

// Four blocks of 8 rows by one chunk. Lanes 8i to 8i + 7 give the addresses of the rows of block i.
__device__ inline Fragment load_blocks(uint32_t address) {
  Fragment loaded;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(loaded.words[0]), "=r"(loaded.words[1]), "=r"(loaded.words[2]), "=r"(loaded.words[3])
               : "r"(address)
               : "memory");
  return loaded;
}

// sums = a * (one slice of the slab of b at `slab`), plus what they were if `keep`. Calls lie between `begin` and
// `end`, and `settle` brackets both.
template <Instruction kInstruction, Element kA, Element kB>
struct Multiplier;

template <Element kA, Element kB>
struct Multiplier<Instruction::kWarp, kA, kB> {
  __device__ static void publish() {}
  __device__ static void begin() {}
  __device__ static void end() {}
  template <class Sum>
  __device__ static void settle(Sum (&)[kSlabSums]) {}

  template <class Sum>
  __device__ static void add(Sum (&sums)[kSlabSums], const Fragment& a, uint32_t slab, int slice, bool keep) {
    const int lane = threadIdx.x % kWarpLanes;
#pragma unroll
    for (int i = 0; i < kSlabSums; ++i) sums[i] = keep ? sums[i] : 0;
#pragma unroll
    for (int j = 0; j < kSlabColumns / 8; j += 2) {
      const Fragment b = load_blocks(slab + swizzled(8 * (j + lane / 16) + lane % 8, 2 * slice + lane / 8 % 2));
      add_eight_columns(sums + 4 * j, a.words, b.words);
      add_eight_columns(sums + 4 * j + 4, a.words, b.words + 2);
    }
  }

 private:
  __device__ static void add_eight_columns(int* sums, const uint32_t* a, const uint32_t* b) {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  }

  // The instruction takes a lane's two pairs to lie eight apart. They are adjacent, but alike in a and b.
  __device__ static void add_eight_columns(float* sums, const uint32_t* a, const uint32_t* b) {
#pragma unroll
    for (int c = 0; c < 2; ++c) {
      asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
          : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
          : "r"(widen_pair<kA>(a[2 * c], 0)), "r"(widen_pair<kA>(a[2 * c + 1], 0)), "r"(widen_pair<kA>(a[2 * c], 1)),
            "r"(widen_pair<kA>(a[2 * c + 1], 1)), "r"(widen_pair<kB>(b[c], 0)), "r"(widen_pair<kB>(b[c], 1)));
    }
  }
};

// An instruction's name and its operands' list must be literal text.
#define GCNRT_EIGHT(kind, i)                                                                                    \
  kind(sums[i]), kind(sums[i + 1]), kind(sums[i + 2]), kind(sums[i + 3]), kind(sums[i + 4]), kind(sums[i + 5]), \
      kind(sums[i + 6]), kind(sums[i + 7])
#define GCNRT_SUMS(kind) GCNRT_EIGHT(kind, 0), GCNRT_EIGHT(kind, 8), GCNRT_EIGHT(kind, 16), GCNRT_EIGHT(kind, 24)
#define GCNRT_WGMMA(types, kind, signs)                                                                     \
  asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %37, 0; wgmma.mma_async.sync.aligned.m64n64k32." types \
               " {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,"   \
               "%24,%25,%26,%27,%28,%29,%30,%31}, {%32,%33,%34,%35}, %36, keep" signs "; }"                 \
               : GCNRT_SUMS(kind)                                                                           \
               : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "l"(b), "r"(int(keep)))

template <Element kA, Element kB>
struct Multiplier<Instruction::kWarpGroup, kA, kB> {
  // Lets the tensor cores see what this thread has copied, once a barrier has followed.
  __device__ static void publish() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
  __device__ static void begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
  __device__ static void end() {
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
  }

  // Keeps the compiler from moving other uses of the sums in between `begin` and `end`.
  __device__ static void settle(int (&sums)[kSlabSums]) { asm volatile("" : GCNRT_SUMS("+r")::"memory"); }
  __device__ static void settle(float (&sums)[kSlabSums]) { asm volatile("" : GCNRT_SUMS("+f")::"memory"); }

  template <class Sum>
  __device__ static void add(Sum (&sums)[kSlabSums], const Fragment& a, uint32_t slab, int slice, bool keep) {
    // The descriptor counts in 16 bytes: the start, an unused offset, the distance between eight rows, and the swizzle.
    constexpr uint64_t kLayout = uint64_t{1} << 16 | uint64_t{8 * kStepDepth / 16} << 32 | uint64_t{1} << 62;
    const uint64_t b = kLayout | ((slab & 0x3ffff) / 16 + slice * (kSliceDepth / 16));
    if constexpr (kA == Element::kInt8) {
      GCNRT_WGMMA("s32.s8.s8", "+r", "");
    } else if constexpr (kA == Element::kE4M3 && kB == Element::kE4M3) {
      GCNRT_WGMMA("f32.e4m3.e4m3", "+f", ", 1, 1");
    } else if constexpr (kA == Element::kE4M3) {
      GCNRT_WGMMA("f32.e4m3.e5m2", "+f", ", 1, 1");
    } else if constexpr (kB == Element::kE4M3) {
      GCNRT_WGMMA("f32.e5m2.e4m3", "+f", ", 1, 1");
    } else {
      GCNRT_WGMMA("f32.e5m2.e5m2", "+f", ", 1, 1");
    }
  }
};

#undef GCNRT_WGMMA
#undef GCNRT_SUMS
#undef GCNRT_EIGHT

}  // namespace gcnrt::mx
