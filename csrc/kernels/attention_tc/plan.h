// Attention on the tiles of spmm_tc. A window that one piece does not finish is finished as split rows are: each of its
// pieces, and each group of the sparse remainder, leaves a part of every row's State, and a last launch merges those.
#pragma once

#include "kernels/edge_pass/split_rows.h"
#include "kernels/spmm_tc/spmm_tc.h"

namespace gcnrt {

// What the kernel reads.
struct AttentionTileView {
  TileView tiles;
  int rows;
  const BlockStart* starts;
  const Piece* pieces;
  const Carry::Span* spans;
  const int* first_parts;

  // Where a piece that is not final leaves its part of a row.
  GCNRT_HD int part_of(const Piece& piece, int row) const {
    return first_parts[row] + piece.slot - spans[row].first / kWindowRows;
  }
};

struct AttentionTiles {
  Tiles tiles;
  TilePlan schedule;
  Groups remainder;         // Its slots count the pieces' parts too.
  Buffer<int> first_parts;  // Set for the unfinished rows.
  SplitRows split_rows;

  int blocks() const { return schedule.starts.size() - 1; }

  AttentionTileView view() const {
    return {{tiles.order.data(), tiles.columns.data(), tiles.bits.data(), nullptr, nullptr, nullptr, nullptr},
            tiles.remainder.rows(),
            schedule.starts.data(),
            schedule.pieces.data(),
            schedule.spans.data(),
            first_parts.data()};
  }
};

struct AttentionTileSpec {
  TileSpec tiles;
  int loops;  // As in Traversal. They become edges like any other.
  int most_blocks, group_size;
  bool by_length;
};

// Synchronises.
AttentionTiles plan_attention_tiles(const Context& context, const Csr& csr, const AttentionTileSpec& spec);

}  // namespace gcnrt
