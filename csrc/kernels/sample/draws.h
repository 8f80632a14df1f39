// Random choices that depend only on a key and a row, so that every device and thread count makes the same ones.
// No product is ever added to anything, which a GPU would fuse and round differently.
#pragma once

#include "common/portable.h"

namespace gcnrt::sampling {

// The weights of one row: see Relation::weight_sums.
struct RowWeights {
  const double* sums;
  int count;

  GCNRT_HD double between(int first, int end) const {
    return first < end ? sums[end - 1] - (first > 0 ? sums[first - 1] : 0) : 0;
  }

  // The item from `first` to `end` - 1 that lies this far through their weight, which is not zero.
  GCNRT_HD int at_fraction(int first, int end, double fraction) const {
    const double point = fraction * between(first, end);
    int low = first, high = end - 1;
    while (low < high) {
      const int middle = low + (high - low) / 2;
      if (point < between(first, middle + 1)) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }
};

class Draws {
 public:
  GCNRT_HD Draws(uint64_t key, int64_t row) : stream_(scramble(key + row)) {}

  // The draw with this number.
  GCNRT_HD uint64_t bits(uint64_t number) const { return scramble(stream_ + scramble(number)); }
  GCNRT_HD int below(int limit, uint64_t number) const { return bits(number) % limit; }

  // Writes `count` different numbers below `limit`. Every set is equally likely.
  GCNRT_HD void distinct(int limit, int count, int* chosen) const {
    if (int64_t{count} * count <= int64_t{kComparisonsPerDraw} * limit) return by_floyd(limit, count, chosen);
    for (int candidate = 0, found = 0; found < count; ++candidate) {
      if (below(limit - candidate, candidate) < count - found) chosen[found++] = candidate;
    }
  }

  // An item, in proportion to its weight. If no item has any, all are equally likely.
  GCNRT_HD int weighted(const RowWeights& weights, int number) const { return among_rest(weights, nullptr, 0, number); }

  // Writes `count` different items in rising order, each drawn as above from those that were left.
  GCNRT_HD void distinct(const RowWeights& weights, int count, int* chosen) const {
    for (int found = 0; found < count; ++found) {
      const int drawn = among_rest(weights, chosen, found, found);
      int place = found;
      for (; place > 0 && chosen[place - 1] > drawn; --place) chosen[place] = chosen[place - 1];
      chosen[place] = drawn;
    }
  }

 private:
  static constexpr int kComparisonsPerDraw = 32;  // Floyd's method makes few draws, but compares every two of them.

  GCNRT_HD double fraction(uint64_t number) const { return double(bits(number) >> 11) * 0x1p-53; }

  GCNRT_HD void by_floyd(int limit, int count, int* chosen) const {
    for (int found = 0; found < count; ++found) {
      const int newest = limit - count + found, drawn = below(newest + 1, found);
      bool is_taken = false;
      for (int earlier = 0; earlier < found; ++earlier) is_taken |= chosen[earlier] == drawn;
      chosen[found] = is_taken ? newest : drawn;
    }
  }

  // Draws one of the gaps between the items that are taken, and then an item in it.
  GCNRT_HD int among_rest(const RowWeights& weights, const int* taken, int count, uint64_t number) const {
    const auto first = [=](int gap) { return gap > 0 ? taken[gap - 1] + 1 : 0; };
    const auto end = [=](int gap) { return gap < count ? taken[gap] : weights.count; };
    double total = 0;
    for (int gap = 0; gap <= count; ++gap) total += weights.between(first(gap), end(gap));
    if (total == 0) {
      int item = below(weights.count - count, 2 * number);
      for (int earlier = 0; earlier < count; ++earlier) item += taken[earlier] <= item;
      return item;
    }
    const double point = fraction(2 * number) * total;
    double passed = 0;
    int found = 0;
    for (int gap = 0; gap <= count && passed <= point; ++gap) {
      const double weight = weights.between(first(gap), end(gap));
      if (weight > 0) found = gap;
      passed += weight;
    }
    return weights.at_fraction(first(found), end(found), fraction(2 * number + 1));
  }

  uint64_t stream_;
};

}  // namespace gcnrt::sampling
