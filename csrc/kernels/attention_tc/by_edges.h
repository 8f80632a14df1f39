// Attention on tiles without tensor cores, for the host and the GPU.
#pragma once

#include "kernels/attention_tc/plan.h"

namespace gcnrt {

// One row of a piece, edge by edge. This defines what the kernel computes, and is its way back from a result that it
// cannot vouch for. any(wanted) says whether to take a column, which on a GPU the whole warp must do together.
template <class Pass, class Any>
GCNRT_HD typename Pass::State attend_by_edges(const Pass& pass, const typename Pass::Lane& lane, const TileView& tiles,
                                              const Piece& piece, int place, int row, const Any& any) {
  typename Pass::State state;
  typename Pass::Overall overall{};
  typename Pass::Loaded loaded[1] = {};
  const auto own = pass.open(lane, row);
  pass.clear(lane, state);
  for (int64_t at = int64_t{piece.first_stage} * kStageColumns, end = at + int64_t{piece.stages} * kStageColumns;
       at < end; ++at) {
    const BitPlace bit = bit_place(place, at % kStageColumns);
    const bool wanted = tiles.bits[at / kStageColumns * kWarpLanes + bit.lane] >> bit.bit & 1;
    if (!any(wanted)) continue;
    const Visit visits[] = {{wanted, tiles.columns[at], 0}};
    pass.fetch(lane, visits[0], loaded[0]);
    pass.add(lane, own, loaded, visits, state, overall);
  }
  return state;
}

}  // namespace gcnrt
