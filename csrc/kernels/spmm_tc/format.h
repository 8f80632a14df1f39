// The tile format of spmm_tc, after Voltrix.
//
// Rows are taken in windows of 64. A window's non-empty columns are condensed into stages of 32, and a stage is a
// 64 x 32 bitmap: eight of the tensor core's 16 x 16 operands, which share the 32 rows of x that it loads. The bitmap
// is stored as one 64-bit word for each lane of a warp, holding just the bits of that lane's fragments.
#pragma once

#include "common/operands.h"

namespace gcnrt {

inline constexpr int kWindowRows = 64, kStageColumns = 32;
static_assert(kWindowRows == Carry::kStep && kStageColumns == kWarpLanes);

struct BitPlace {
  int lane, bit;
};

// Of the operand that holds rows 16 * operand and on.
GCNRT_HD constexpr int first_bit_of(int operand) { return operand / 2 * 32 + operand % 2 * 8; }

// A register of an mma.m16n8k16 fragment holds two columns. Their bits lie 16 apart, so that a shift and a mask make
// the register. Which columns a lane holds is chosen so that its loads from shared memory meet no bank conflict.
GCNRT_HD constexpr BitPlace bit_place(int row, int column) {
  const int operand = row / 16, step = column / 16, quarter = column % 16 / 4;
  const int fragment_register = row % 16 / 8 + quarter / 2 * 2;
  return {row % 8 * 4 + column % 4, first_bit_of(operand) + quarter % 2 * 16 + step * 4 + fragment_register};
}

GCNRT_HD inline int bits_below(uint64_t word, int bit) { return count_bits(word & ((uint64_t{1} << bit) - 1)); }

// Consecutive stages of one window, which one thread block sums.
struct alignas(16) Piece {
  static constexpr int kFinal = -1;

  int window, first_stage, stages;
  int slot;  // kFinal if this is all of the window's edges. Otherwise its sums go to the Carry, at row 64 * slot.
};

// What the kernel reads. The arrays of stages have 32 entries for each.
struct TileView {
  const int* order;    // The row at each place of each window, or null for 0, 1, 2, ...
  const int* columns;  // A stage that is not full repeats columns, with no bits.
  const uint64_t* bits;
  // Where each word's values start, in the order of its bits. A stage's start on 16 bytes. Null with `values`.
  const int* value_offsets;
  const float* values;        // Null for ones.
  const float* column_scale;  // Null for ones, and always with `values`.
  float* carry;

  // -1 past the last row.
  GCNRT_HD int row_at(int window, int place, int rows) const {
    const int visit = window * kWindowRows + place;
    return visit >= rows ? -1 : order ? order[visit] : visit;
  }
};

}  // namespace gcnrt
