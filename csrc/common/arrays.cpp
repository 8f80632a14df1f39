#include "common/arrays.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/cpu_tasks.h"

namespace gcnrt {
namespace {

// One stable pass of a radix sort: each thread counts, then places, its own share of the input.
template <class Key>
SortedPairs<Key> sort_by_digit(const Context& context, const Key* keys, const int* values, int count, int shift,
                               int bits) {
  constexpr int kLeastShare = 1 << 16;
  const int digits = 1 << bits, shares = std::clamp(count / kLeastShare, 1, context.threads);
  const auto digit = [=](Key key) { return static_cast<std::make_unsigned_t<Key>>(key) >> shift & (digits - 1); };
  const auto start = [=](int64_t share) { return count * share / shares; };
  std::vector<std::vector<int>> next(shares, std::vector<int>(digits));
  run_tasks(context, shares, [&](int share) {
    for (int64_t i = start(share), end = start(share + 1); i < end; ++i) ++next[share][digit(keys[i])];
  });
  for (int value = 0, placed = 0; value < digits; ++value) {
    for (std::vector<int>& counts : next) placed += std::exchange(counts[value], placed);
  }
  SortedPairs<Key> sorted{{context, count}, {context, count}};
  run_tasks(context, shares, [&](int share) {
    for (int64_t i = start(share), end = start(share + 1); i < end; ++i) {
      const int place = next[share][digit(keys[i])]++;
      sorted.keys.data()[place] = keys[i];
      sorted.values.data()[place] = values[i];
    }
  });
  return sorted;
}

}  // namespace

void clear_bytes(const Context& context, void* memory, int64_t bytes) {
  if (bytes == 0) return;
  if constexpr (kWithCuda) {
    if (context.on_gpu()) return gpu::clear_bytes(context, memory, bytes);
  }
  std::memset(memory, 0, bytes);
}

void copy_bytes(const Context& context, void* to, const void* from, int64_t bytes) {
  if (bytes == 0) return;
  if constexpr (kWithCuda) {
    if (context.on_gpu()) return gpu::copy_bytes(context, to, from, bytes);
  }
  std::memcpy(to, from, bytes);
}

template <class T>
void exclusive_sum(const Context& context, const T* values, T* sums, int64_t count) {
  if constexpr (kWithCuda) {
    if (context.on_gpu()) return gpu::exclusive_sum(context, values, sums, count);
  }
  T total = 0;
  for (int64_t i = 0; i < count; ++i) {
    const T value = values[i];
    sums[i] = total;
    total += value;
  }
}

template <class Key>
SortedPairs<Key> sort_pairs(const Context& context, const Key* keys, const int* values, int count, int bits) {
  if (count == 0) return {};
  const auto span = context.span("gcnrt::sort");
  bits = std::max(bits, 1);
  if constexpr (kWithCuda) {
    if (context.on_gpu()) return gpu::sort_pairs(context, keys, values, count, bits);
  }
  constexpr int kMostDigitBits = 12;  // More places to write to than this would overflow the caches.
  const int digit_bits = ceil_div(bits, ceil_div(bits, kMostDigitBits));
  SortedPairs<Key> sorted;
  for (int shift = 0; shift < bits; shift += digit_bits) {
    sorted = sort_by_digit(context, keys, values, count, shift, std::min(digit_bits, bits - shift));
    keys = sorted.keys.data();
    values = sorted.values.data();
  }
  return sorted;
}

template void exclusive_sum(const Context&, const int*, int*, int64_t);
template void exclusive_sum(const Context&, const int64_t*, int64_t*, int64_t);
template SortedPairs<int> sort_pairs(const Context&, const int*, const int*, int, int);
template SortedPairs<uint64_t> sort_pairs(const Context&, const uint64_t*, const int*, int, int);

}  // namespace gcnrt
