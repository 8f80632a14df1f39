// spmm_tc without tensor cores, for the host and the GPU.
#pragma once

#include "common/epilogue.h"
#include "kernels/spmm_tc/format.h"

namespace gcnrt {

inline constexpr int kQuad = 4;

// Sums four columns of one row of a piece edge by edge, and writes them. This defines what the kernel computes. It is
// also the way back from a result that is not finite: a tile multiplies an infinity or a NaN by its zeros too.
template <class T, class Result = T, bool kAffine = false>
GCNRT_HD void sum_quad_by_edges(const TileView& tiles, const Operands& operands, const Piece& piece, int place,
                                int first_column) {
  const int row = tiles.row_at(piece.window, place, operands.rows);
  const int count = lesser(kQuad, operands.width - first_column);
  if (row < 0 || count <= 0) return;
  double sums[kQuad] = {};
  const auto add = [&](int64_t source, double weight) {
    const T* const x = static_cast<const T*>(operands.x) + source * operands.x_stride + first_column;
    for (int i = 0; i < kQuad; ++i) sums[i] += i < count ? weight * widen(x[i]) : 0;
  };
  for (int64_t stage = piece.first_stage; stage < piece.first_stage + piece.stages; ++stage) {
    for (int column = 0; column < kStageColumns; ++column) {
      const BitPlace at = bit_place(place, column);
      const int64_t word = stage * kWarpLanes + at.lane;
      if ((tiles.bits[word] >> at.bit & 1) == 0) continue;
      const int source = tiles.columns[stage * kStageColumns + column];
      add(source, tiles.values         ? tiles.values[tiles.value_offsets[word] + bits_below(tiles.bits[word], at.bit)]
                  : tiles.column_scale ? tiles.column_scale[source]
                                       : 1);
    }
  }
  const Finish<Result, kAffine> finish{operands.epilogue};
  const auto* const self_weight = static_cast<const float*>(operands.epilogue.self_weight);
  if (piece.slot == Piece::kFinal && self_weight && self_weight[row] != 0) add(row, self_weight[row]);
  for (int i = 0; i < kQuad && i < count; ++i) {
    const int column = first_column + i;
    if (piece.slot == Piece::kFinal) {
      const int64_t at = int64_t{row} * operands.width + column;
      const double scale = factor<float>(operands.epilogue.row_scale, row);
      static_cast<Result*>(operands.y)[at] = finish(sums[i], scale, at, column);
    } else {
      tiles.carry[(piece.slot * kWindowRows + place) * operands.carry.stride + column] = sums[i];
    }
  }
}

}  // namespace gcnrt
