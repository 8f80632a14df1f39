// Several elements moved by one instruction.
#pragma once

#include "common/scalar.h"

namespace gcnrt {

template <int kBytes>
using Word = std::conditional_t<
    kBytes >= 16, uint4,
    std::conditional_t<kBytes == 8, uint2,
                       std::conditional_t<kBytes == 4, uint32_t, std::conditional_t<kBytes == 2, uint16_t, uint8_t>>>>;

// Its address must be a multiple of its size, or of 16 if it is larger.
template <class T, int kSize>
struct Pack {
  using Unit = Word<sizeof(T) * kSize>;
  static constexpr int kUnits = sizeof(T) * kSize / sizeof(Unit);

  Unit units[kUnits];

  __device__ T operator[](int index) const {
    T elements[kSize];
    memcpy(elements, units, sizeof(units));
    return elements[index];
  }

  __device__ Wide<T> wide(int index) const {
    if constexpr (std::is_same_v<T, BFloat16> && kSize > 1) {  // One instruction for either half of a word.
      uint32_t words[kSize / 2];
      memcpy(words, units, sizeof(units));
      return __uint_as_float(index % 2 ? words[index / 2] & 0xffff0000 : words[index / 2] << 16);
    } else {
      return widen((*this)[index]);
    }
  }

  __device__ static Pack of(const Wide<T> (&values)[kSize]) {
    T elements[kSize];
#pragma unroll
    for (int i = 0; i < kSize; ++i) elements[i] = narrow<T>(values[i]);
    Pack pack;
    memcpy(pack.units, elements, sizeof(elements));
    return pack;
  }

  __device__ static Pack load(const void* address) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < kUnits; ++i) pack.units[i] = static_cast<const Unit*>(address)[i];
    return pack;
  }

  // From global memory, with no branch. It stays as it is if not wanted.
  __device__ void load_if(bool wanted, const void* address) {
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.v4.b32 {%0,%1,%2,%3}, [%4]; }"
                   : "+r"(units[i].x), "+r"(units[i].y), "+r"(units[i].z), "+r"(units[i].w)
                   : "l"(static_cast<const uint4*>(address) + i), "r"(int{wanted}));
    }
  }

  // Past L1, which may hold a stale copy of what another block wrote.
  __device__ static Pack load_shared_by_blocks(const void* address) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < kUnits; ++i) pack.units[i] = __ldcg(static_cast<const Unit*>(address) + i);
    return pack;
  }

  __device__ void store(void* address) const {
#pragma unroll
    for (int i = 0; i < kUnits; ++i) static_cast<Unit*>(address)[i] = units[i];
  }

  // Marked as the first to leave the cache, so that results do not push out the features still to be read.
  __device__ void stream(void* address) const {
#pragma unroll
    for (int i = 0; i < kUnits; ++i) __stcs(static_cast<Unit*>(address) + i, units[i]);
  }
};

}  // namespace gcnrt
