#include "common/arrival.cuh"
#include "common/row_sum.cuh"
#include "sag/sag.h"

namespace gcnrt {
namespace {

// Where the parts of split rows meet: a tile of partial sums and a counter for each slot and column tile.
struct Meeting {
  void* partials;
  unsigned* counters;
  int slots;
  int group_size;
};

__device__ bool arrives_last(const Crew& crew, unsigned* counter, int expected) {
  __syncwarp(crew.mask());
  if (!__any_sync(crew.mask(), crew.member() == 0 && is_last_to_arrive(counter, expected))) return false;
  acquire_others_writes();
  return true;
}

// A split row's parts are the leaves of a tree. At each node, the last child to finish adds up all of them in their
// fixed order and goes on. So one launch serves, nothing is cleared, and the result is repeatable.
// Returns whether this crew ends with the whole row's sum.
template <class Tile, class Sum>
__device__ bool meet(const Crew& crew, const Meeting& meeting, const int* indptr, Group group, Sum& sum) {
  constexpr int kChildBits = 5;
  const Cut cut(indptr[group.row + 1] - indptr[group.row], meeting.group_size);
  int part = (group.begin - indptr[group.row]) / cut.part_size;
  const int64_t first_slot = int64_t{blockIdx.y} * meeting.slots + group.slot - part;
  const auto tile_of = [&](int leaf) {
    return static_cast<Wide<typename Tile::Scalar>*>(meeting.partials) +
           ((first_slot + leaf) * Tile::kPerLane << crew.lane_bits);
  };
#pragma unroll 1
  for (int level = 0; level < 31 && (cut.parts - 1) >> level != 0; level += kChildBits) {
    const int eldest = (part >> level & ~((1 << kChildBits) - 1)) << level;
    const int children = min(1 << kChildBits, ((cut.parts - 1 - eldest) >> level) + 1);
    if (children == 1) continue;
    sum.save(tile_of(part));
    // No other node has the same second child, so that child's slot names the counter.
    if (!arrives_last(crew, meeting.counters + first_slot + eldest + (1 << level), children)) return false;
    sum.clear();
    sum.add_saved(tile_of(eldest), children, int64_t{Tile::kPerLane} << (crew.lane_bits + level));
    sum.join_teams(crew.mask());
    part = eldest;
  }
  return true;
}

// One crew sums one neighbour group over one tile of columns. It takes no further rounds, as spmm's crews do: the loop
// costs more in registers than it saves.
template <class Tile, class Sum>
__global__ void __maxnreg__(Sum::kRegisters)
    sag_pull(SparseRows matrix, const Group* groups, unsigned count, Meeting meeting, Operands operands, Crew crew) {
  const typename Tile::Reader x(crew, operands.x, operands.x_stride, operands.width);
  if (!matrix.complete) await_previous_kernel();
  if (crew.item(0) >= count) return;
  const Group group = groups[crew.item(0)];
  if (group.row == Group::kNone) return;
  const bool split = group.slot != Group::kNone, leads = !split || group.begin == matrix.indptr[group.row];
  const auto batch = Sum::first_batch(crew, matrix, group.begin, group.end);
  if (matrix.complete) await_previous_kernel();
  Sum sum(crew, operands, x, group.row);
  if (leads) {
    sum.add_self();
    sum.add_carry();
  }
  sum.add_edges(matrix, batch);
  sum.join_teams();
  // The group is read again: keeping it would cost registers that the loop needs.
  if (split && !meet<Tile>(crew, meeting, matrix.indptr, *settled(groups + crew.item(0)), sum)) return;
  sum.write(group.begin == group.end);
}

}  // namespace

void sag_cuda(const Context& context, const SparseRows& matrix, const Groups& groups, const Operands& operands,
              const Settings& settings) {
  const Crew crew(settings);
  with_tile(operands, settings.crew, [&]<class Tile, Reducer kReducer>(Tile, ReducerTag<kReducer>) {
    const Grid grid = crew.grid<Tile>(groups.list.size(), operands.width);
    Meeting meeting{nullptr, nullptr, groups.slots, groups.group_size};
    Buffer<Wide<typename Tile::Scalar>> partials;
    if (groups.slots > 0) {
      partials = {context, grid.tiles * groups.slots * Tile::kPerLane * settings.crew.lanes};
      meeting.partials = partials.data();
      meeting.counters = gpu::zeroed_counters(context, grid.tiles * groups.slots);
    }
    launch(context, sag_pull<Tile, RowSum<Tile, kReducer>>, grid, matrix, groups.list.data(), groups.list.size(),
           meeting, operands, crew);
  });
}

}  // namespace gcnrt
