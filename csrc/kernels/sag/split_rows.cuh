// How those that share a split row add up their parts. The last to finish adds them in their fixed order, so one launch
// serves, nothing is cleared, and the result is repeatable.
#pragma once

#include "common/arrival.cuh"
#include "common/row_group.cuh"
#include "kernels/sag/groups.h"

namespace gcnrt {

// Where the parts of split rows are added: partial sums and a counter for each slot and column tile.
struct SplitRowReduction {
  void* partials;
  unsigned* counters;
  int slots, group_size;
  int length;  // Of the sums of one slot and tile.
};

// Calls launch(reduction), while its memory lives. The sums are of type W.
template <class W, class Launch>
void with_reduction(const Context& context, const Groups& groups, int64_t tiles, int length, const Launch& launch) {
  if (groups.slots == 0) return launch(SplitRowReduction{nullptr, nullptr, 0, groups.group_size, length});
  const Buffer<W> partials(context, tiles * groups.slots * length);
  unsigned* const counters = gpu::zeroed_counters(context, tiles * groups.slots);
  launch(SplitRowReduction{partials.data(), counters, groups.slots, groups.group_size, length});
}

__device__ inline bool arrives_last(const RowGroup& row_group, unsigned* counter, int expected) {
  __syncwarp(row_group.mask());
  if (!__any_sync(row_group.mask(), row_group.member() == 0 && is_last_to_arrive(counter, expected))) return false;
  acquire_others_writes();
  return true;
}

// For a row group's sums in registers. A split row's parts are the leaves of a tree, and at each node the last child to
// finish goes on. Returns whether this row group ends with the whole row's sum.
template <class Tile, class Sum>
__device__ bool reduce_split_row(const RowGroup& row_group, const SplitRowReduction& reduction, const int* indptr,
                                 Group group, Sum& sum) {
  constexpr int kChildBits = 5;
  const Cut cut(indptr[group.row + 1] - indptr[group.row], reduction.group_size);
  int part = (group.begin - indptr[group.row]) / cut.part_size;
  const int64_t first_slot = int64_t{blockIdx.y} * reduction.slots + group.slot - part;
  const auto tile_of = [&](int leaf) {
    return static_cast<Wide<typename Tile::Scalar>*>(reduction.partials) +
           ((first_slot + leaf) * Tile::kPerLane << row_group.lane_bits);
  };
#pragma unroll 1
  for (int level = 0; level < 31 && (cut.parts - 1) >> level != 0; level += kChildBits) {
    const int eldest = (part >> level & ~((1 << kChildBits) - 1)) << level;
    const int children = min(1 << kChildBits, ((cut.parts - 1 - eldest) >> level) + 1);
    if (children == 1) continue;
    sum.save(tile_of(part));
    // No other node has the same second child, so that child's slot names the counter.
    if (!arrives_last(row_group, reduction.counters + first_slot + eldest + (1 << level), children)) return false;
    sum.clear();
    sum.add_saved(tile_of(eldest), children, int64_t{Tile::kPerLane} << (row_group.lane_bits + level));
    sum.join_subwarps(row_group.mask());
    part = eldest;
  }
  return true;
}

// For a whole warp, whose sums may lie anywhere. Calls write(i, the row's sum of own(i)) for each i below the
// reduction's length, once for all the parts of a row, split or not.
template <class W, class Own, class Write>
__device__ void finish_row(const SplitRowReduction& reduction, const int* indptr, const Group& group, const Own& own,
                           const Write& write) {
  const int lane = threadIdx.x % kWarpLanes, length = reduction.length;
  if (group.slot == Group::kNone) {
#pragma unroll 4
    for (int i = lane; i < length; i += kWarpLanes) write(i, own(i));
    return;
  }
  W* const partials = static_cast<W*>(reduction.partials);
  const Cut cut(indptr[group.row + 1] - indptr[group.row], reduction.group_size);
  const int64_t slot = int64_t{blockIdx.y} * reduction.slots + group.slot;
  const int64_t first = slot - (group.begin - indptr[group.row]) / cut.part_size;
#pragma unroll 1
  for (int i = lane; i < length; i += kWarpLanes) partials[slot * length + i] = own(i);
  __syncwarp();
  if (!__any_sync(kWholeWarp, lane == 0 && is_last_to_arrive(reduction.counters + first, cut.parts))) return;
  acquire_others_writes();
#pragma unroll 1
  for (int i = lane; i < length; i += kWarpLanes) {
    W sum = 0;
#pragma unroll 8
    for (int part = 0; part < cut.parts; ++part) sum += __ldcg(partials + (first + part) * length + i);
    write(i, sum);
  }
}

}  // namespace gcnrt
