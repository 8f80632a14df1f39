// Vectors of Wide numbers, for *_simd.cpp files. Arithmetic is the compiler's own, so one source serves every
// instruction set; only the 16-bit conversions name instructions.
#pragma once

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "common/scalar.h"

#define GCNRT_INLINE inline __attribute__((always_inline))

namespace gcnrt::GCNRT_ISA {

#if defined(__AVX512F__)
inline constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kVectorBytes = 32;
#else
inline constexpr int kVectorBytes = 16;
#endif
inline constexpr int kCacheLineBytes = 64;

// The lanes of the widest vector, for features of type T.
template <class T>
inline constexpr int kFullLanes = kVectorBytes / sizeof(Wide<T>);

template <class Element, int kLanes>
struct VectorOf {
  typedef Element Type __attribute__((vector_size(kLanes * sizeof(Element))));
};

template <class Element>
struct VectorOf<Element, 1> {
  using Type = Element;
};

template <class Element, int kLanes>
using Vector = typename VectorOf<Element, kLanes>::Type;

// The bytes of `value` as another type: cut short, or padded with zeros.
template <class To, class From>
GCNRT_INLINE To resize_bits(From value) {
  To result{};
  memcpy(&result, &value, lesser(sizeof(To), sizeof(From)));
  return result;
}

template <int kLanes>
GCNRT_INLINE Vector<uint32_t, kLanes> zero_extend(Vector<uint16_t, kLanes> bits) {
  using Result = Vector<uint32_t, kLanes>;
#ifdef __AVX2__  // GCC 12 would convert each half of the vector apart.
  if constexpr (kLanes == 16) {
    return Result(_mm512_maskz_cvtepu16_epi32(0xffff, __m256i(bits)));
  } else if constexpr (kLanes == 8) {
    return Result(_mm256_cvtepu16_epi32(__m128i(bits)));
  }
#endif
  return __builtin_convertvector(bits, Result);
}

template <int kLanes>
GCNRT_INLINE Vector<float, kLanes> widen_lanes(BFloat16, Vector<uint16_t, kLanes> bits) {
  return Vector<float, kLanes>(zero_extend<kLanes>(bits) << 16);
}

template <int kLanes>
GCNRT_INLINE Vector<uint16_t, kLanes> narrow_lanes(BFloat16, Vector<float, kLanes> values) {
  const auto bits = Vector<uint32_t, kLanes>(values);
  const auto rounded = (bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
  return __builtin_convertvector(values != values ? 0x7fc0u : rounded, Vector<uint16_t, kLanes>);
}

template <int kLanes>
GCNRT_INLINE Vector<float, kLanes> widen_lanes(Half, Vector<uint16_t, kLanes> bits) {
  using Floats = Vector<float, kLanes>;
#ifdef __AVX2__
  if constexpr (kLanes == 16) {
    return _mm512_maskz_cvtph_ps(0xffff, __m256i(bits));
  } else if constexpr (kLanes == 8) {
    return _mm256_cvtph_ps(__m128i(bits));
  } else {
    return resize_bits<Floats>(_mm_cvtph_ps(_mm_cvtsi64_si128(resize_bits<int64_t>(bits))));
  }
#else  // As widen(Half) does it.
  using Words = Vector<uint32_t, kLanes>;
  const Words words = zero_extend<kLanes>(bits), magnitude = (words & 0x7fffu) << 13;
  const Words special = Words((words & 0x7c00u) == 0x7c00u) & 0x7f800000u;
  return Floats((words & 0x8000u) << 16 | Words(Floats(magnitude) * 0x1p112f) | special);
#endif
}

#ifdef __AVX2__
template <int kLanes>
GCNRT_INLINE Vector<uint16_t, kLanes> narrow_lanes(Half, Vector<float, kLanes> values) {
  using Bits = Vector<uint16_t, kLanes>;
  if constexpr (kLanes == 16) {
    return Bits(_mm512_maskz_cvtps_ph(0xffff, values, _MM_FROUND_TO_NEAREST_INT));
  } else if constexpr (kLanes == 8) {
    return Bits(_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
  } else {
    return resize_bits<Bits>(_mm_cvtps_ph(resize_bits<__m128>(values), _MM_FROUND_TO_NEAREST_INT));
  }
}
#else
template <int kLanes>
__attribute__((noinline)) Vector<uint16_t, kLanes> narrow_lanes(Half, Vector<float, kLanes> values) {
  Vector<uint16_t, kLanes> bits{};
  for (int lane = 0; lane < kLanes; ++lane) bits[lane] = round_to_half(values[lane]).bits;
  return bits;
}
#endif

// Reads and widens kLanes elements, at any alignment.
template <int kLanes, class T>
GCNRT_INLINE Vector<Wide<T>, kLanes> load(const T* source) {
  if constexpr (kLanes == 1) {
    return widen(*source);
  } else if constexpr (std::is_floating_point_v<T>) {
    Vector<T, kLanes> values;
    memcpy(&values, source, sizeof(values));
    return values;
  } else {
    Vector<uint16_t, kLanes> bits;
    memcpy(&bits, source, sizeof(bits));
    return widen_lanes<kLanes>(T{}, bits);
  }
}

// Narrows and writes kLanes elements, at any alignment.
template <int kLanes, class T>
GCNRT_INLINE void store(T* target, Vector<Wide<T>, kLanes> values) {
  if constexpr (kLanes == 1) {
    *target = narrow<T>(values);
  } else if constexpr (std::is_floating_point_v<T>) {
    memcpy(target, &values, sizeof(values));
  } else {
    const auto bits = narrow_lanes<kLanes>(T{}, values);
    memcpy(target, &bits, sizeof(bits));
  }
}

// `values` in the lanes for which attains(weight, input, extreme) holds, and zero in the others.
template <int kLanes, class T>
GCNRT_INLINE Vector<Wide<T>, kLanes> where_attained(Wide<T> weight, const T* inputs, const T* extremes,
                                                    Vector<Wide<T>, kLanes> values) {
  T rounded[kLanes];
  store<kLanes>(rounded, weight * load<kLanes>(inputs));
  return load<kLanes>(rounded) == load<kLanes>(extremes) ? values : Vector<Wide<T>, kLanes>{};
}

template <int kLanes, class Element>
GCNRT_INLINE Element sum_lanes(Vector<Element, kLanes> values) {
  if constexpr (kLanes == 1) {
    return values;
  } else {
    Vector<Element, kLanes / 2> halves[2];
    memcpy(halves, &values, sizeof(values));
    return sum_lanes<kLanes / 2, Element>(halves[0] + halves[1]);
  }
}

// Asks for the first kilobyte of a row at most; the processor's own prefetcher follows a longer one.
template <class T>
GCNRT_INLINE void prefetch_row(const T* row, int width) {
  const char* bytes = reinterpret_cast<const char*>(row);
  const int size = lesser<int64_t>(width * sizeof(T), 1024);
  for (int offset = 0; offset < size; offset += kCacheLineBytes) __builtin_prefetch(bytes + offset);
}

}  // namespace gcnrt::GCNRT_ISA
