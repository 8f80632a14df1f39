// Hopper's warpgroup product, with A in registers and B in shared memory. Only for files compiled for sm_90a.
#pragma once

#include "kernels/gemm/tiling.h"

namespace gcnrt::dense::wgmma {

inline constexpr int kWidestInstruction = 128;

// Core matrices with no swizzle, `next_depth` bytes apart along the depth and `next_columns` along the columns.
// Adding to a descriptor moves it by that many 16-byte units.
__device__ inline uint64_t describe(uint32_t address, int next_depth, int next_columns) {
  return (address & 0x3ffff) >> 4 | uint64_t(next_depth >> 4) << 16 | uint64_t(next_columns >> 4) << 32;
}

// These keep the compiler from moving a register's other uses in among the asynchronous instructions.
__device__ __forceinline__ void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
__device__ __forceinline__ void pin(uint32_t& value) { asm volatile("" : "+r"(value)::"memory"); }

template <class T, int kCount>
__device__ __forceinline__ void pin(T (&values)[kCount]) {
#pragma unroll
  for (T& value : values) pin(value);
}

__device__ inline void begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
__device__ inline void wait() { asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory"); }

// clang-format off
#define GCNRT_SUMS_8(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3]), \
                        "+f"(sums[i + 4]), "+f"(sums[i + 5]), "+f"(sums[i + 6]), "+f"(sums[i + 7])
#define GCNRT_SUMS_16(i) GCNRT_SUMS_8(i), GCNRT_SUMS_8(i + 8)
#define GCNRT_SUMS_32(i) GCNRT_SUMS_16(i), GCNRT_SUMS_16(i + 16)
#define GCNRT_SUMS_64(i) GCNRT_SUMS_32(i), GCNRT_SUMS_32(i + 32)
#define GCNRT_NAMES_8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define GCNRT_NAMES_16 GCNRT_NAMES_8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define GCNRT_NAMES_32 GCNRT_NAMES_16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define GCNRT_NAMES_64 GCNRT_NAMES_32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47" \
                                      ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define GCNRT_WGMMA(instruction, count, operands, flag, options)                              \
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, " flag ", 0; wgmma.mma_async.sync.aligned." instruction \
               " {" GCNRT_NAMES_##count "}, " operands ", adds, " options "; }"               \
               : GCNRT_SUMS_##count(0)                                                        \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{adds}))
#define GCNRT_WGMMA_OF_WIDTH(width, count, operands, flag)                                    \
  if constexpr (kWidth == width && kForm == Form::kTf32) {                                    \
    GCNRT_WGMMA("m64n" #width "k8.f32.tf32.tf32", count, operands, flag, "1, 1");             \
  } else if constexpr (kWidth == width && kForm == Form::kFloat16) {                          \
    GCNRT_WGMMA("m64n" #width "k16.f32.f16.f16", count, operands, flag, "1, 1, 0");           \
  } else if constexpr (kWidth == width) {                                                     \
    GCNRT_WGMMA("m64n" #width "k16.f32.bf16.bf16", count, operands, flag, "1, 1, 0");         \
  }

// Starts sums (64 x kWidth) = a * b, plus the sums if it `adds`, over 32 bytes of depth.
template <Form kForm, int kWidth>
__device__ __forceinline__ void multiply(float* sums, const uint32_t (&a)[4], uint64_t b, bool adds) {
  static_assert(kWidth == 16 || kWidth == 32 || kWidth == 64 || kWidth == kWidestInstruction);
  GCNRT_WGMMA_OF_WIDTH(16, 8, "{%8,%9,%10,%11}, %12", "%13")
  GCNRT_WGMMA_OF_WIDTH(32, 16, "{%16,%17,%18,%19}, %20", "%21")
  GCNRT_WGMMA_OF_WIDTH(64, 32, "{%32,%33,%34,%35}, %36", "%37")
  GCNRT_WGMMA_OF_WIDTH(128, 64, "{%64,%65,%66,%67}, %68", "%69")
}
// clang-format on

}  // namespace gcnrt::dense::wgmma
