// The store of the aggregation kernels.
#pragma once

#include "common/epilogue.h"

namespace gcnrt {

// Finishes `sums` and writes them as y[row, column...], as far as the row reaches.
template <class T, bool kAffine, int kSize>
__device__ __forceinline__ void write_result(const Finish<T, kAffine>& finish, const Operands& operands, int row,
                                             int column, Wide<T> scale, Wide<T> (&sums)[kSize]) {
  if constexpr (!kAffine && kSize > 8) {  // The terms of so many would be spilled.
#pragma unroll
    for (int first = 0; first < kSize; first += kSize / 2) {
      Wide<T> half[kSize / 2];
      memcpy(half, sums + first, sizeof(half));
      write_result(finish, operands, row, column + first, scale, half);
    }
  } else {
    const int width = operands.width;
    if (column >= width) return;
    const int64_t place = int64_t{row} * width + column;
    T* const to = static_cast<T*>(operands.y) + int64_t{row} * width + column;
    if (kSize > 1 && width % kSize == 0) {  // A part of a sector is not streamed: it must wait in L2 for the rest.
      finish(sums, scale, finish.template load<kSize>(place, column));
      return Pack<T, kSize>::of(sums).stream(to);
    }
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      if (column + i < width) to[i] = finish(sums[i], scale, place + i, column + i);
    }
  }
}

}  // namespace gcnrt
