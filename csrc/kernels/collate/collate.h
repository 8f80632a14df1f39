// Joins chosen graphs of a collection into a batch, all arrays in one launch.
//
// A *tally* is something that each graph has a number of: nodes, edges, or just one. An array's length in each graph
// is one tally, and what is added to its values, such as the nodes of the graphs before it, may be another.
#pragma once

#include <span>

#include "common/context.h"

namespace gcnrt {

inline constexpr int kNoTally = -1;
inline constexpr int kStripsPerLaunch = 32;  // They are a kernel's arguments, which have 4 KB.

struct alignas(kPackBytes) WidestUnit {
  uint64_t words[2];
};

// One array, or one row of an array such as `edge_index`.
struct Strip {
  const void* from;  // Each graph's rows in turn. Null for zeros.
  void* to;
  int64_t row_units;
  int64_t rows;           // Of the batch's graphs.
  int unit_bytes;         // 1, 2, 4, 8 or 16. Integers of 4 or 8 if there is an increment or a total.
  int length, increment;  // Tallies.
  bool has_total;         // Whether one more value follows: the increment that a further graph would get.
};

// The graphs of a batch. All pointers are to the device.
struct Picks {
  const int64_t* stored;  // [tallies, stored_stride]: each tally's running sum over the collection, from zero.
  const int64_t* chosen;  // [tallies, graphs + 1]: the same over the graphs in `ids`.
  const int64_t* ids;
  int64_t stored_stride;
  int64_t graphs;
};

void collate(const Context& context, const Picks& picks, std::span<const Strip> strips);

}  // namespace gcnrt
