// Between floats and the codes of elements and scales. The CPU, nvcc and NVRTC share this, and so give the same bits.
#pragma once

#include "kernels/mx/format.h"

namespace gcnrt::mx {

GCNRT_HD inline uint32_t bits_of(float value) {
#ifdef __CUDA_ARCH__
  return __float_as_uint(value);
#else
  return __builtin_bit_cast(uint32_t, value);
#endif
}

GCNRT_HD inline float float_of(uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __uint_as_float(bits);
#else
  return __builtin_bit_cast(float, bits);
#endif
}

inline constexpr uint32_t kInfinityBits = 0x7f800000, kNanBits = 0x7fc00000;

GCNRT_HD inline float power_of_two(int exponent) { return float_of(uint32_t(127 + exponent) << 23); }

// Magnitudes are ordered as their bits are, with NaN above all. A span's peak is the largest of them.
GCNRT_HD inline uint32_t magnitude_bits(float value) { return bits_of(value) & 0x7fffffff; }

GCNRT_HD constexpr float largest(Element element) {
  return element == Element::kE4M3 ? 448 : element == Element::kE5M2 ? 57344 : 127;
}

GCNRT_HD constexpr int mantissa_bits(Element element) { return element == Element::kE4M3 ? 3 : 2; }
GCNRT_HD constexpr int exponent_bias(Element element) { return element == Element::kE4M3 ? 7 : 15; }

// The least scale under which a span's peak fits the element, kept normal so that it has an inverse. A span that holds
// an infinity or a NaN gets NaN, so the trouble is never hidden.
GCNRT_HD inline float scale_for(Format format, uint32_t peak) {
  constexpr uint32_t kLeastNormal = 1 << 23;
  if (peak >= kInfinityBits) return float_of(kNanBits);
  const uint32_t exact = bits_of(float_of(peak) / largest(format.element));
  const uint32_t normal = exact < kLeastNormal ? kLeastNormal : exact;
  return float_of(format.scale_type == ScaleType::kE8M0 ? (normal + kLeastNormal - 1) & kInfinityBits : normal);
}

GCNRT_HD inline void store_scale(Format format, void* scales, int64_t index, float scale) {
  if (format.scale_type == ScaleType::kFloat32) {
    static_cast<float*>(scales)[index] = scale;
  } else {
    static_cast<uint8_t*>(scales)[index] = bits_of(scale) >> 23;
  }
}

GCNRT_HD inline float scale_at(Format format, const Matrix& matrix, int row, int column) {
  const int64_t index = matrix.scale_index(format, row, column);
  if (format.scale_type == ScaleType::kFloat32) return static_cast<const float*>(matrix.scales)[index];
  const uint32_t code = static_cast<const uint8_t*>(matrix.scales)[index];
  return float_of(code << 23 | (code == 0 || code == 0xff ? 1 << 22 : 0));  // 2^-127 is subnormal, and 0xff is NaN.
}

// The code nearest to value * inverse, ties to even, in the low byte. Float8 saturates; an int8 must be in range.
GCNRT_HD inline uint32_t encode(Element element, float value, float inverse) {
#ifdef __CUDA_ARCH__
  const float scaled = __fmul_rn(value, inverse);  // Never fused with the sums below.
#else
  const float scaled = value * inverse;
#endif
  if (element == Element::kInt8) return bits_of(scaled + 0x1.8p23f);  // Floats of this size are spaced by one.
  const int mantissa = mantissa_bits(element), bias = exponent_bias(element), dropped = 23 - mantissa;
  const uint32_t magnitude = lesser(magnitude_bits(scaled), bits_of(largest(element)));
  const float spacer = power_of_two(dropped + 1 - bias);  // Floats of this size are spaced as subnormal codes are.
  const uint32_t subnormal = bits_of(float_of(magnitude) + spacer) - bits_of(spacer);
  const uint32_t rebiased = magnitude - (uint32_t(127 - bias) << 23);
  const uint32_t normal = (rebiased + (1u << (dropped - 1)) - 1 + (rebiased >> dropped & 1)) >> dropped;
  const uint32_t code = magnitude < bits_of(power_of_two(1 - bias)) ? subnormal : normal;
  return magnitude_bits(scaled) > kInfinityBits ? 0x7f : (bits_of(scaled) >> 24 & 0x80) | code;
}

GCNRT_HD inline float decode(Element element, uint8_t code) {
  if (element == Element::kInt8) return int8_t(code);
  const int mantissa = mantissa_bits(element), bias = exponent_bias(element);
  const uint32_t body = code & 0x7f;
  uint32_t magnitude = (body << (23 - mantissa)) + (uint32_t(127 - bias) << 23);
  if (body >> mantissa == 0) magnitude = bits_of(body * power_of_two(1 - bias - mantissa));
  if (element == Element::kE5M2 && body == 0x7c) magnitude = kInfinityBits;
  if (body > (element == Element::kE5M2 ? 0x7c : 0x7e)) magnitude = kNanBits;
  return float_of(uint32_t(code & 0x80) << 24 | magnitude);
}

}  // namespace gcnrt::mx
