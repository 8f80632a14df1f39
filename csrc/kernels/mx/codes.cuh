// The conversions of codes.h, a word at a time, with the GPU's own instructions where it has them.
#pragma once

#include "kernels/mx/codes.h"

namespace gcnrt::mx {

// The codes of four values times `inverse`, the first in the lowest byte.
template <Element kElement>
__device__ uint32_t encode_four(const float* values, float inverse) {
#if __CUDA_ARCH__ >= 890
  if constexpr (kElement != Element::kInt8) {
    uint16_t pairs[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float low = values[2 * i] * inverse, high = values[2 * i + 1] * inverse;
      if constexpr (kElement == Element::kE4M3) {
        asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pairs[i]) : "f"(high), "f"(low));
      } else {
        asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pairs[i]) : "f"(high), "f"(low));
      }
    }
    return __byte_perm(pairs[0], pairs[1], 0x5410);
  } else
#endif
  {
    const auto pair = [&](int i) {
      return __byte_perm(encode(kElement, values[i], inverse), encode(kElement, values[i + 1], inverse), 0x0040);
    };
    return __byte_perm(pair(0), pair(2), 0x5410);
  }
}

// Costs no instruction, as a shift would.
__device__ inline uint16_t half_of(uint32_t word, int index) {
  uint16_t halves[2];
  asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(word));
  return halves[index];
}

// The bits of 2^23. An instruction has room for one constant, and were this one known, each selector would need a move.
static __constant__ uint32_t kIntegerSpacer = 0x4b000000;

// A word's first or second pair of codes as two float16 values, which hold every code exactly.
template <Element kElement>
__device__ uint32_t widen_pair(uint32_t word, int pair) {
  uint32_t halves;
  if constexpr (kElement == Element::kInt8) {  // 1024 + (code + 128), less 1152.
    const uint32_t raised = __byte_perm(word ^ 0x80808080, 0x64646464, pair ? 0x4342 : 0x4140);
    asm("sub.rn.f16x2 %0, %1, %2;" : "=r"(halves) : "r"(raised), "r"(0x64806480));
  } else if constexpr (kElement == Element::kE5M2) {  // The upper byte of a float16.
    halves = __byte_perm(word, 0, pair ? 0x3424 : 0x1404);
  } else {
#if __CUDA_ARCH__ >= 890
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(half_of(word, pair)));
#else
    // The fields are moved into place, and a product with 256 changes the bias. Only NaN's code carries into bit 14.
    const uint32_t upper = widen_pair<Element::kE5M2>(word, pair), body = upper >> 1 & 0x3f803f80;
    const uint32_t moved = (upper & 0x80008000) | body | ((body + 0x00800080) & 0x40004000);
    asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(halves) : "r"(moved), "r"(0x5c005c00));
#endif
  }
  return halves;
}

// One of the elements of a word: four codes, or two bfloat16 values.
template <Element kElement>
__device__ float widen_one(uint32_t word, int index) {
  if constexpr (kElement == Element::kBFloat16) {
    return float_of(index ? word & 0xffff0000 : word << 16);
  } else if constexpr (kElement == Element::kInt8) {  // A conversion from an integer would run at an eighth the rate.
    return float_of(__byte_perm(word ^ 0x80808080, kIntegerSpacer, 0x7440 + index)) - (0x1p23f + 128);
  } else {
    const uint32_t halves = widen_pair<kElement>(word, index / 2);
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half_of(halves, index % 2)));
    return value;
  }
}

// The larger of a peak and a value's magnitude, or NaN if either is.
__device__ inline float raise_peak(float peak, float value) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(peak) : "f"(fabsf(value)));
  return peak;
#else
  return __uint_as_float(max(magnitude_bits(peak), magnitude_bits(value)));  // A NaN's bits are above any number's.
#endif
}

// Joins a peak to one that many threads share. Most have nothing to add, and so need no atomic.
__device__ inline void publish_peak(uint32_t* shared, float peak) {
  if (magnitude_bits(peak) > *static_cast<volatile uint32_t*>(shared)) atomicMax(shared, magnitude_bits(peak));
}

}  // namespace gcnrt::mx
