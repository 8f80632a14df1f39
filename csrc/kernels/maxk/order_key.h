// Unsigned keys that order as torch.topk orders values: the two zeros are equal, and so are all NaNs, which come first.
#pragma once

#include "common/scalar.h"

namespace gcnrt::maxk {

template <class T>
using OrderKey = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

// Below the key of every value, minus infinity included.
inline constexpr int kNoKey = 0;

// Keys are as dense as T's values, so that a search among 16-bit ones ends in 16 steps.
template <class T>
GCNRT_HD OrderKey<T> order_key(T value) {
  using Key = OrderKey<T>;
  using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, Key>;
  constexpr int kFractionBits = sizeof(T) == 8 ? 52 : sizeof(T) == 4 ? 23 : std::is_same_v<T, Half> ? 10 : 7;
  constexpr Key kSign = Key{1} << (8 * sizeof(T) - 1), kInfinity = kSign - (Key{1} << kFractionBits);
  const Key bits = reinterpret_bits<Bits>(value), magnitude = bits & (kSign - 1);
  return magnitude > kInfinity ? kSign + kInfinity + 1 : bits & kSign ? kSign - magnitude : kSign + magnitude;
}

}  // namespace gcnrt::maxk
