// Random choices that depend only on a key and a row, so that every device and thread count makes the same ones.
#pragma once

#include "common/portable.h"

namespace gcnrt {

class Draws {
 public:
  GCNRT_HD Draws(uint64_t key, int row) : stream_(scramble(key + row)) {}

  // The draw with this number, from 0 to limit - 1.
  GCNRT_HD int below(int limit, int number) const { return scramble(stream_ + scramble(number)) % limit; }

  // Writes `count` different numbers below `limit`. Every set is equally likely.
  GCNRT_HD void distinct(int limit, int count, int* chosen) const {
    if (int64_t{count} * count <= int64_t{kComparisonsPerDraw} * limit) return by_floyd(limit, count, chosen);
    for (int candidate = 0, found = 0; found < count; ++candidate) {
      if (below(limit - candidate, candidate) < count - found) chosen[found++] = candidate;
    }
  }

 private:
  static constexpr int kComparisonsPerDraw = 32;  // Floyd's method makes few draws, but compares every two of them.

  GCNRT_HD void by_floyd(int limit, int count, int* chosen) const {
    for (int found = 0; found < count; ++found) {
      const int newest = limit - count + found, drawn = below(newest + 1, found);
      bool is_taken = false;
      for (int earlier = 0; earlier < found; ++earlier) is_taken |= chosen[earlier] == drawn;
      chosen[found] = is_taken ? newest : drawn;
    }
  }

  uint64_t stream_;
};

}  // namespace gcnrt
