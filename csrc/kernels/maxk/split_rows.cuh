// Where the parts of a split row are added. The last to finish adds them in their fixed order, so one launch serves,
// nothing is cleared, and the result is repeatable.
#pragma once

#include "common/arrival.cuh"
#include "kernels/maxk/warp.cuh"
#include "kernels/sag/groups.h"

namespace gcnrt::maxk {

template <class W>
struct SplitRowReduction {
  W* partials;
  unsigned* counters;
  int slots, group_size;
  int length;  // Of the sums of one group and one tile of the grid.

  // For the whole warp. Calls write(i, the row's sum of own(i)) for each i below the length, once for all the parts.
  template <class Own, class Write>
  __device__ void finish(const int* indptr, const Group& group, const Own& own, const Write& write) const {
    if (group.slot == Group::kNone) {
#pragma unroll 4
      for (int i = lane_index(); i < length; i += kWarpLanes) write(i, own(i));
      return;
    }
    const Cut cut(indptr[group.row + 1] - indptr[group.row], group_size);
    const int64_t slot = int64_t{blockIdx.y} * slots + group.slot;
    const int64_t first = slot - (group.begin - indptr[group.row]) / cut.part_size;
#pragma unroll 1
    for (int i = lane_index(); i < length; i += kWarpLanes) partials[slot * length + i] = own(i);
    __syncwarp();
    if (!__any_sync(kWholeWarp, lane_index() == 0 && is_last_to_arrive(counters + first, cut.parts))) return;
    acquire_others_writes();
#pragma unroll 1
    for (int i = lane_index(); i < length; i += kWarpLanes) {
      W sum = 0;
#pragma unroll 8
      for (int part = 0; part < cut.parts; ++part) sum += __ldcg(partials + (first + part) * length + i);
      write(i, sum);
    }
  }
};

// Calls launch(reduction), while its memory lives.
template <class W, class Launch>
void with_reduction(const Context& context, const Groups& groups, int64_t tiles, int length, const Launch& launch) {
  const Buffer<W> partials(context, tiles * groups.slots * length);
  unsigned* const counters = groups.slots > 0 ? gpu::zeroed_counters(context, tiles * groups.slots) : nullptr;
  launch(SplitRowReduction<W>{partials.data(), counters, groups.slots, groups.group_size, length});
}

}  // namespace gcnrt::maxk
