// The element types of features, and the wider types that sums are kept in.
#pragma once

#include <cstring>
#include <type_traits>

#include "common/portable.h"

namespace gcnrt {

enum class DType { kFloat32, kFloat64, kFloat16, kBFloat16 };

struct Half {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

// The type of sums, weights, scales and biases for features of type T.
template <class T>
using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;

constexpr DType wide_type(DType dtype) { return dtype == DType::kFloat64 ? dtype : DType::kFloat32; }

constexpr int element_bytes(DType dtype) { return dtype == DType::kFloat64 ? 8 : dtype == DType::kFloat32 ? 4 : 2; }

// Calls `function(T{})` with the type that `dtype` names.
template <class Function>
decltype(auto) with_scalar(DType dtype, Function&& function) {
  if (dtype == DType::kFloat32) return function(float{});
  if (dtype == DType::kFloat64) return function(double{});
  if (dtype == DType::kFloat16) return function(Half{});
  return function(BFloat16{});
}

template <class Function>
decltype(auto) with_wide_scalar(DType dtype, Function&& function) {
  return dtype == DType::kFloat64 ? function(double{}) : function(float{});
}

template <class To, class From>
GCNRT_HD To reinterpret_bits(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  memcpy(&result, &value, sizeof(To));
  return result;
}

GCNRT_HD inline float widen(float value) { return value; }
GCNRT_HD inline double widen(double value) { return value; }
GCNRT_HD inline float widen(BFloat16 value) { return reinterpret_bits<float>(uint32_t{value.bits} << 16); }

GCNRT_HD inline float widen(Half value) {
#ifdef __CUDA_ARCH__
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
  return result;
#else
  const uint32_t magnitude = (value.bits & 0x7fffu) << 13;
  // The product moves the exponent from one bias to the other, and normalises subnormal values.
  const uint32_t finite = reinterpret_bits<uint32_t>(reinterpret_bits<float>(magnitude) * 0x1p112f);
  const bool special = (value.bits & 0x7c00u) == 0x7c00u;
  return reinterpret_bits<float>((value.bits & 0x8000u) << 16 | (special ? magnitude | 0x7f800000u : finite));
#endif
}

GCNRT_HD inline Half round_to_half(float value) {
#ifdef __CUDA_ARCH__
  Half result;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
  return result;
#else
  const uint32_t bits = reinterpret_bits<uint32_t>(value), magnitude = bits & 0x7fffffffu;
  uint32_t rounded = 0;
  if (magnitude >= 0x47800000u) {  // 65,536 and beyond
    rounded = magnitude > 0x7f800000u ? 0x7e00u : 0x7c00u;
  } else if (magnitude < 0x38800000u) {  // Subnormal: floats near a half are spaced as these are, so the sum rounds.
    rounded = reinterpret_bits<uint32_t>(reinterpret_bits<float>(magnitude) + 0.5f) - 0x3f000000u;
  } else {
    rounded = (magnitude - (112u << 23) + 0xfffu + (magnitude >> 13 & 1)) >> 13;
  }
  return {static_cast<uint16_t>((bits >> 16 & 0x8000u) | rounded)};
#endif
}

GCNRT_HD inline BFloat16 round_to_bfloat16(float value) {
#if __CUDA_ARCH__ >= 800
  BFloat16 result;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
  return result;
#else
  const uint32_t bits = reinterpret_bits<uint32_t>(value);
  return {static_cast<uint16_t>(value != value ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16)};
#endif
}

// Rounds to nearest, ties to even.
template <class T>
GCNRT_HD T narrow(Wide<T> value) {
  if constexpr (std::is_same_v<T, Half>) {
    return round_to_half(value);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return round_to_bfloat16(value);
  } else {
    return value;
  }
}

}  // namespace gcnrt
