// Condensing a CSR into tiles and a sparse remainder. Both functions synchronise.
#pragma once

#include <vector>

#include "graph/weighting.h"
#include "kernels/spmm_tc/format.h"

namespace gcnrt {

struct Window {
  int stages;
  int remainder_edges;
};

struct Tiles {
  std::vector<Window> windows;  // On the host, for the scheduler.
  Buffer<int> order;            // Empty for 0, 1, 2, ...
  Buffer<int> columns;
  Buffer<uint64_t> bits;
  Buffer<int> value_offsets, tile_positions;  // For weights only: the CSR position of each set bit.
  Csr remainder;                              // Repeated edges, which a bitmap cannot hold, and sparse columns.
  Buffer<int> remainder_positions;
  int64_t id, remainder_id;

  Selection in_tiles() const { return {id, tile_positions.data(), int(tile_positions.size())}; }
  Selection in_remainder() const { return {remainder_id, remainder_positions.data(), int(remainder_positions.size())}; }
};

struct TileSpec {
  int column_count;
  Buffer<int> order;
  int min_column_edges;  // 1 puts every distinct edge in a tile.
  bool weighted;
};

Tiles build_tiles(const Context& context, const Csr& csr, const TileSpec& spec);

// Estimated from a sample of the windows.
Census take_census(const Context& context, const Csr& csr, int column_count, const Buffer<int>& order);

}  // namespace gcnrt
