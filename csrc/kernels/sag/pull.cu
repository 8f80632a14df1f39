#include "common/row_sum.cuh"
#include "kernels/sag/sag.h"
#include "kernels/sag/split_rows.cuh"

namespace gcnrt {
namespace {

// One row group sums one neighbour group over one tile of columns. It takes no further rounds, as spmm's row groups do:
// the loop costs more in registers than it saves.
template <class Tile, class Sum>
__global__ void __maxnreg__(Sum::kRegisters)
    sag_pull(SparseRows matrix, const Group* groups, unsigned count, SplitRowReduction reduction, Operands operands,
             RowGroup row_group) {
  const typename Tile::Reader x(row_group, operands.x, operands.x_stride, operands.width);
  if (!matrix.complete) await_previous_kernel();
  if (row_group.item(0) >= count) return;
  const Group group = groups[row_group.item(0)];
  if (group.row == Group::kNone) return;
  const bool split = group.slot != Group::kNone, ends_row = !split || group.end == matrix.indptr[group.row + 1];
  const auto batch = Sum::first_batch(row_group, matrix, group.begin, group.end);
  if (matrix.complete) await_previous_kernel();
  Sum sum(row_group, operands, x, group.row);
  if (ends_row) sum.add_carry();
  sum.add_edges(matrix, batch, ends_row);
  sum.join_subwarps();
  // The group is read again: keeping it would cost registers that the loop needs.
  if (split && !reduce_split_row<Tile>(row_group, reduction, matrix.indptr, *settled(groups + row_group.item(0)), sum))
    return;
  sum.write(group.begin == group.end);
}

}  // namespace

void sag_cuda(const Context& context, const SparseRows& matrix, const Groups& groups, const Operands& operands,
              const Settings& settings) {
  const RowGroup row_group(settings);
  with_tile(operands, settings.row_group, [&]<class Tile, Reducer kReducer>(Tile, ReducerTag<kReducer>, auto affine) {
    const Grid grid = row_group.grid<Tile>(groups.list.size(), operands.width);
    using Sum = RowSum<Tile, kReducer, decltype(affine)::value>;
    with_reduction<Wide<typename Tile::Scalar>>(context, groups, grid.tiles, Tile::kPerLane * row_group.lanes,
                                                [&](const auto& reduction) {
                                                  launch(context, sag_pull<Tile, Sum>, grid, matrix, groups.list.data(),
                                                         groups.list.size(), reduction, operands, row_group);
                                                });
  });
}

}  // namespace gcnrt
