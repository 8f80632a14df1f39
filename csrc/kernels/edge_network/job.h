// What the host tells a generated network: an edge program with GEMMs, which keeps a tile of edges in registers.
#pragma once

#include "kernels/edge_program/pass.h"

namespace gcnrt::network {

inline constexpr int kSliceRows = 16;       // A warp's part of a tile.
inline constexpr int kSpanColumns = 16;     // The depth of one tensor-core instruction. Widths are padded to it.
inline constexpr int kHelperThreads = 256;  // In a block that packs weights or joins sums.

GCNRT_HD constexpr int padded(int width) { return round_up(width, kSpanColumns); }

// The edges, in the order of the nodes that they are summed onto. Without a graph there is only a count.
struct SortedEdges {
  int count = 0, nodes = 0;
  const int* order = nullptr;  // The edge at each position. Null if they are the same.
  const int *sources = nullptr, *targets = nullptr;
  const int* indptr = nullptr;
  EdgeTypes types;
};

}  // namespace gcnrt::network
