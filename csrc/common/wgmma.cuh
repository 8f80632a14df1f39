// Hopper's warpgroup MMA, with B in shared memory. Only for code compiled for sm_90a.
// NVRTC reads this file, so it may use nothing of the standard library but <cstdint>.
#pragma once

#include "common/ptx.cuh"

namespace gcnrt::wgmma {

using ptx::Input;

inline constexpr int kWidestInstruction = 128;

// A descriptor of B is its start, its strides and, if it has one, its swizzle. It counts in units of 16 bytes.
inline constexpr uint64_t kSwizzle128 = uint64_t{1} << 62;

__device__ inline uint32_t start(uint32_t address) { return (address & 0x3ffff) >> 4; }

// The bytes from a core matrix to the next along the depth, which a swizzle ignores, and along the columns.
__device__ constexpr uint64_t strides(int next_depth, int next_columns) {
  return uint64_t(next_depth >> 4) << 16 | uint64_t(next_columns >> 4) << 32;
}

// These keep the compiler from moving a register's other uses in among the asynchronous instructions.
__device__ __forceinline__ void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
__device__ __forceinline__ void pin(int& value) { asm volatile("" : "+r"(value)::"memory"); }
__device__ __forceinline__ void pin(uint32_t& value) { asm volatile("" : "+r"(value)::"memory"); }

template <class T, int kCount>
__device__ __forceinline__ void pin(T (&values)[kCount]) {
#pragma unroll
  for (T& value : values) pin(value);
}

// Calls of `multiply` lie between `begin` and `commit`, and `wait` waits for all that were committed.
__device__ inline void begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
__device__ inline void wait() { asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory"); }
__device__ inline void end() { commit(), wait(); }

// An instruction's name and its list of operands must be literal text.
// clang-format off
#define GCNRT_SUMS_8(kind, i) kind(sums[i]), kind(sums[i + 1]), kind(sums[i + 2]), kind(sums[i + 3]), \
                              kind(sums[i + 4]), kind(sums[i + 5]), kind(sums[i + 6]), kind(sums[i + 7])
#define GCNRT_SUMS_16(kind, i) GCNRT_SUMS_8(kind, i), GCNRT_SUMS_8(kind, i + 8)
#define GCNRT_SUMS_32(kind, i) GCNRT_SUMS_16(kind, i), GCNRT_SUMS_16(kind, i + 16)
#define GCNRT_SUMS_64(kind, i) GCNRT_SUMS_32(kind, i), GCNRT_SUMS_32(kind, i + 32)
#define GCNRT_NAMES_8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define GCNRT_NAMES_16 GCNRT_NAMES_8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define GCNRT_NAMES_32 GCNRT_NAMES_16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define GCNRT_NAMES_64 GCNRT_NAMES_32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47" \
                                      ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define GCNRT_WGMMA(instruction, options, kind, count, operands, flag)                                       \
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, " flag ", 0; wgmma.mma_async.sync.aligned." instruction \
               " {" GCNRT_NAMES_##count "}, " operands ", adds" options "; }"                                \
               : GCNRT_SUMS_##count(kind, 0)                                                                 \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{adds}))
#define GCNRT_WGMMA_OF_SHAPE(shape, count, operands, flag)                            \
  if constexpr (kA == Input::kTf32) {                                                 \
    GCNRT_WGMMA(shape "k8.f32.tf32.tf32", ", 1, 1", "+f", count, operands, flag);     \
  } else if constexpr (kA == Input::kFloat16) {                                       \
    GCNRT_WGMMA(shape "k16.f32.f16.f16", ", 1, 1, 0", "+f", count, operands, flag);   \
  } else if constexpr (kA == Input::kBFloat16) {                                      \
    GCNRT_WGMMA(shape "k16.f32.bf16.bf16", ", 1, 1, 0", "+f", count, operands, flag); \
  } else if constexpr (kA == Input::kInt8) {                                          \
    GCNRT_WGMMA(shape "k32.s32.s8.s8", "", "+r", count, operands, flag);              \
  } else if constexpr (kA == Input::kE4M3 && kB == Input::kE4M3) {                    \
    GCNRT_WGMMA(shape "k32.f32.e4m3.e4m3", ", 1, 1", "+f", count, operands, flag);    \
  } else if constexpr (kA == Input::kE4M3) {                                          \
    GCNRT_WGMMA(shape "k32.f32.e4m3.e5m2", ", 1, 1", "+f", count, operands, flag);    \
  } else if constexpr (kB == Input::kE4M3) {                                          \
    GCNRT_WGMMA(shape "k32.f32.e5m2.e4m3", ", 1, 1", "+f", count, operands, flag);    \
  } else {                                                                            \
    GCNRT_WGMMA(shape "k32.f32.e5m2.e5m2", ", 1, 1", "+f", count, operands, flag);    \
  }
#define GCNRT_WGMMA_FROM_SHARED(instruction, count, a_and_b, flag, across)                                   \
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, " flag ", 0; wgmma.mma_async.sync.aligned." instruction \
               " {" GCNRT_NAMES_##count "}, " a_and_b ", adds, 1, 1, 0, " across "; }"                       \
               : GCNRT_SUMS_##count("+f", 0) : "l"(a), "l"(b), "r"(int{adds}), "n"(int{kAcross}))
// clang-format on

// Starts sums (64 x kWidth) = a * b, plus the sums if it `adds`, over 32 bytes of depth. Only the two FP8 types mix.
// The sums of int8 are int, and the others are float.
template <int kWidth, Input kA, Input kB = kA, class Sum>
__device__ __forceinline__ void multiply(Sum* sums, const uint32_t (&a)[4], uint64_t b, bool adds) {
  if constexpr (kWidth == 16) {
    GCNRT_WGMMA_OF_SHAPE("m64n16", 8, "{%8,%9,%10,%11}, %12", "%13")
  } else if constexpr (kWidth == 32) {
    GCNRT_WGMMA_OF_SHAPE("m64n32", 16, "{%16,%17,%18,%19}, %20", "%21")
  } else if constexpr (kWidth == 64) {
    GCNRT_WGMMA_OF_SHAPE("m64n64", 32, "{%32,%33,%34,%35}, %36", "%37")
  } else {
    static_assert(kWidth == kWidestInstruction);
    GCNRT_WGMMA_OF_SHAPE("m64n128", 64, "{%64,%65,%66,%67}, %68", "%69")
  }
}

// The same for 16 bits, with A in shared memory too. kAcross: B's lines run along its columns, not along the depth.
template <int kWidth, Input kInput, bool kAcross>
__device__ __forceinline__ void multiply_from_shared(float* sums, uint64_t a, uint64_t b, bool adds) {
  static_assert((kWidth == 64 || kWidth == kWidestInstruction) &&
                (kInput == Input::kFloat16 || kInput == Input::kBFloat16));
  if constexpr (kWidth == 64 && kInput == Input::kFloat16) {
    GCNRT_WGMMA_FROM_SHARED("m64n64k16.f32.f16.f16", 32, "%32, %33", "%34", "%35");
  } else if constexpr (kWidth == 64) {
    GCNRT_WGMMA_FROM_SHARED("m64n64k16.f32.bf16.bf16", 32, "%32, %33", "%34", "%35");
  } else if constexpr (kInput == Input::kFloat16) {
    GCNRT_WGMMA_FROM_SHARED("m64n128k16.f32.f16.f16", 64, "%64, %65", "%66", "%67");
  } else {
    GCNRT_WGMMA_FROM_SHARED("m64n128k16.f32.bf16.bf16", 64, "%64, %65", "%66", "%67");
  }
}

}  // namespace gcnrt::wgmma
