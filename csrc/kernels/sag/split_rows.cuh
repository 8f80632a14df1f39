// How the row groups that share a split row add up their parts.
#pragma once

#include "common/arrival.cuh"
#include "common/row_group.cuh"
#include "kernels/sag/groups.h"

namespace gcnrt {

// Where the parts of split rows are added: a tile of partial sums and a counter for each slot and column tile.
struct SplitRowReduction {
  void* partials;
  unsigned* counters;
  int slots;
  int group_size;
};

__device__ inline bool arrives_last(const RowGroup& row_group, unsigned* counter, int expected) {
  __syncwarp(row_group.mask());
  if (!__any_sync(row_group.mask(), row_group.member() == 0 && is_last_to_arrive(counter, expected))) return false;
  acquire_others_writes();
  return true;
}

// A split row's parts are the leaves of a tree. At each node, the last child to finish adds up all of them in their
// fixed order and goes on. So one launch serves, nothing is cleared, and the result is repeatable.
// Returns whether this row group ends with the whole row's sum.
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

}  // namespace gcnrt
