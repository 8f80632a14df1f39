// What is measured of a graph. The analyzer sees nothing else of it.
#pragma once

#include <array>

#include "common/portable.h"

namespace gcnrt {

// Bin 0 holds zero, and bin b the values above 2^(b - 2) and up to 2^(b - 1).
inline constexpr int kBins = 33;
using Histogram = std::array<int64_t, kBins>;

GCNRT_HD inline int bin_of(uint32_t value) { return value == 0 ? 0 : 1 + ceil_log2(value); }
constexpr int64_t bin_top(int bin) { return bin == 0 ? 0 : int64_t{1} << (bin - 1); }

struct Degrees {
  Histogram rows{};   // Rows by degree.
  Histogram edges{};  // The edges of those rows.
  int64_t largest = 0;
  int64_t sum_of_squares = 0;
};

// What condensing windows of rows would find: columns[k] of their columns hold k + 1 distinct edges.
struct Census {
  static constexpr int kKinds = 64;
  std::array<double, kKinds> columns{};
};

// A graph's locality when its rows are visited in one order.
struct Locality {
  bool known = false;
  Histogram distances{};  // Edges, or a sample of them, by how many visits lie between their two ends.
  bool has_census = false;
  Census census;
};

// Of one direction: `rows` gather from `columns`.
struct GraphStats {
  int64_t rows = 0, columns = 0, edges = 0;
  int64_t loops = 0;
  bool measured = true;  // False for a graph built while a CUDA graph was recorded: what follows is then a guess.
  bool symmetric = false;
  bool sorted = false;  // The edges came grouped by row, so the CSR needs no sort.
  Degrees degrees;
  Locality natural, by_community;

  const Locality& locality(bool community_order) const { return community_order ? by_community : natural; }
};

}  // namespace gcnrt
