// The instructions that only networks need.
#pragma once

#include "common/ptx.cuh"

namespace gcnrt::ptx {

#define GCNRT_READ(cache, type, operands, ...) \
  asm volatile("ld.global.nc" cache type " " operands ";" : __VA_ARGS__ : "l"(from))
#define GCNRT_READ_WORDS(cache)                                                                         \
  if constexpr (kBytes == 16) {                                                                         \
    GCNRT_READ(cache, ".v4.b32", "{%0,%1,%2,%3}, [%4]", "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), \
               "=r"(words[3]));                                                                         \
  } else if constexpr (kBytes == 8) {                                                                   \
    GCNRT_READ(cache, ".v2.b32", "{%0,%1}, [%2]", "=r"(words[0]), "=r"(words[1]));                      \
  } else if constexpr (kBytes == 4) {                                                                   \
    GCNRT_READ(cache, ".b32", "%0, [%1]", "=r"(words[0]));                                              \
  } else {                                                                                              \
    GCNRT_READ(cache, ".u16", "%0, [%1]", "=r"(words[0]));                                              \
  }

// A read-only load, which may pass stores. Two of them are never merged, so a row can be let go and read again.
template <int kBytes, bool kStaysInL1>
__device__ __forceinline__ void read_words(uint32_t* words, const void* from) {
  if constexpr (kStaysInL1) {
    GCNRT_READ_WORDS("")
  } else {
    GCNRT_READ_WORDS(".L1::no_allocate")
  }
}

#undef GCNRT_READ_WORDS
#undef GCNRT_READ

// A store that is left out without a branch, so the work around it can still be interleaved. L2 evicts it first, and so
// keeps the stash and the code.
template <int kBytes>
__device__ __forceinline__ void write_words(void* to, const uint32_t* words, bool wanted) {
#define GCNRT_WRITE(type, operands, ...)                                                                        \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; @p st.global.cs" type " [%0], " operands "; }" ::"l"(to), \
               "r"(int{wanted}), __VA_ARGS__)
  if constexpr (kBytes == 16) {
    GCNRT_WRITE(".v4.b32", "{%2,%3,%4,%5}", "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]));
  } else if constexpr (kBytes == 8) {
    GCNRT_WRITE(".v2.b32", "{%2,%3}", "r"(words[0]), "r"(words[1]));
  } else if constexpr (kBytes == 4) {
    GCNRT_WRITE(".b32", "%2", "r"(words[0]));
  } else {
    GCNRT_WRITE(".u16", "%2", "r"(words[0]));
  }
#undef GCNRT_WRITE
}

// It waits for nothing.
__device__ __forceinline__ void add_to_memory(float* sum, float term, bool wanted) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p red.global.add.f32 [%0], %1; }" ::"l"(sum), "f"(term),
               "r"(int{wanted}));
}

// Four floats that this thread alone writes and reads, through L2.
__device__ __forceinline__ void put_away(float* to, const float* four) {
  asm volatile("st.global.cg.v4.f32 [%0], {%1,%2,%3,%4};" ::"l"(to), "f"(four[0]), "f"(four[1]), "f"(four[2]),
               "f"(four[3]));
}

__device__ __forceinline__ void take_back(float* four, const float* from) {
  asm volatile("ld.global.cg.v4.f32 {%0,%1,%2,%3}, [%4];"
               : "=f"(four[0]), "=f"(four[1]), "=f"(four[2]), "=f"(four[3])
               : "l"(from));
}

__device__ __forceinline__ void prefetch_to_l2(const void* sector) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(sector));
}

// As round_pair, but an infinity becomes the largest finite bfloat16.
__device__ __forceinline__ uint32_t round_finite_pair(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.satfinite.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// Within two units in the last place. The exact quotient has a branch, behind which a lane's values would queue.
__device__ __forceinline__ float quotient(float dividend, float divisor) {
  float result;
  asm("div.full.f32 %0, %1, %2;" : "=f"(result) : "f"(dividend), "f"(divisor));
  return result;
}

// Within one unit in the last place, in one instruction. A subnormal result becomes zero.
__device__ __forceinline__ float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// A NaN stays.
__device__ __forceinline__ float at_least_zero(float x) {
  asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(x));
  return x;
}

// Two instructions with its test, where the compiler would take three.
__device__ __forceinline__ void set_bits_if(uint32_t& word, uint32_t bits, bool wanted) {
  asm("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p or.b32 %0, %0, %1; }" : "+r"(word) : "r"(bits), "r"(int{wanted}));
}

// The compiler would make one branch of several such tests, and the shuffles between them would then diverge.
__device__ __forceinline__ void add_if(float& sum, float term, bool wanted) {
  asm("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p add.rn.f32 %0, %0, %1; }" : "+f"(sum) : "f"(term), "r"(int{wanted}));
}

// The compiler cannot take the address apart, but shares it among its uses.
template <class T>
__device__ __forceinline__ T* hidden(T* address) {
  asm("" : "+l"(address));
  return address;
}

// The compiler must have the word here, and cannot keep what it was made from instead.
__device__ __forceinline__ void settle(uint32_t& word) { asm volatile("" : "+r"(word)); }

}  // namespace gcnrt::ptx
