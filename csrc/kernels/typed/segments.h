// Rows grouped by type, and how they are cut into pieces of like size without a plan or a synchronisation.
#pragma once

#include "common/portable.h"

namespace gcnrt {

// Some consecutive rows of one type.
struct TypedPiece {
  int type = 0;
  int first = 0, rows = 0;
  int index = 0, count = 0;  // Among its type's pieces. A type with no row has one, which is empty.
  int first_partial = 0;     // Where a type of several pieces keeps their sums.

  GCNRT_HD bool exists() const { return index < count; }
};

// Type t has the rows from offsets[t] up to offsets[t + 1], in pieces of `piece_rows`. Its pieces take the slots from
// offsets[t] / piece_rows + t on, which leaves at most one slot unused for each type.
struct Segments {
  const int* offsets = nullptr;  // Null if there is one type.
  int types = 0;
  int rows = 0;
  int piece_rows = 1;
  int* bad_flag = nullptr;  // If any, the GPU sets it unless the offsets rise from 0 to `rows`.

  GCNRT_HD int64_t slots() const { return int64_t{rows / piece_rows} + types; }
  // A type of n > 1 pieces spans at least n / 2 multiples of `piece_rows`.
  GCNRT_HD int64_t partials() const { return rows > piece_rows ? 2 * int64_t{rows / piece_rows} : 0; }
  GCNRT_HD int start(int type) const {
    if (!offsets) return type * rows;
    return offsets[type] < 0 ? 0 : lesser(offsets[type], rows);
  }
  GCNRT_HD int64_t first_slot(int type) const { return int64_t{start(type) / piece_rows} + type; }

  // `type` is the last whose first slot is not beyond `slot`.
  GCNRT_HD TypedPiece piece(int type, int64_t slot) const {
    const int begin = start(type), end = start(type + 1);
    const int64_t index = slot - first_slot(type);
    const int count = end > begin ? (end - begin - 1) / piece_rows + 1 : 1;
    if (index < 0 || index >= count) return {};
    const int first = begin + index * piece_rows;
    return {type, first, end > first ? lesser(piece_rows, end - first) : 0, int(index), count, begin / piece_rows * 2};
  }

  TypedPiece piece(int64_t slot) const {
    int low = 0;
    for (int high = types; high - low > 1;) {
      const int middle = low + (high - low) / 2;
      (first_slot(middle) <= slot ? low : high) = middle;
    }
    return piece(low, slot);
  }
};

}  // namespace gcnrt
