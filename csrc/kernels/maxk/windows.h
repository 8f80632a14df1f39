// The plan of the windowed outer product: the edges into each window of rows, sorted by their source.
#pragma once

#include "graph/topology.h"
#include "kernels/sag/groups.h"

namespace gcnrt::maxk {

struct Windows {
  static constexpr int kBatch = 8;  // Edges are loaded in aligned batches, and their arrays are padded to one.
  static constexpr int kMostRows = 256;

  int rows = 0;            // Window w holds visits w * rows, w * rows + 1, ...
  int targets = 0;         // The number of visits.
  Buffer<int> order;       // The target of each visit. Empty for 0, 1, 2, ...
  Buffer<int> starts;      // Each window's first edge, and then the total.
  Buffer<int> sources;     // Of each edge.
  Buffer<uint8_t> places;  // Each edge's row within its window.
  Buffer<int> positions;   // Each edge's position in the CSR. Kept only for edges that have weights.
};

struct WindowSpec {
  int sources;
  Buffer<int> order;
  int rows;
  bool weighted;
};

Windows build_windows(const Context& context, const Csr& csr, const WindowSpec& spec);

// A Group's row is a window. A block takes one.
Groups cut_into_pieces(const Context& context, const Windows& windows, int most_edges);

}  // namespace gcnrt::maxk
