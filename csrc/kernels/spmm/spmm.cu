#include "common/row_sum.cuh"
#include "kernels/spmm/spmm.h"

namespace gcnrt {
namespace {

// A local graph's neighbours are the rows around each row. If every row group asks for its own rows, x is on its way
// from memory while the offsets and the indices are, not after them.
template <class Tile>
__device__ void prefetch_own_rows(const RowGroup& row_group, const typename Tile::Reader& x, int rows) {
#pragma unroll 1
  for (int round = 0; round < row_group.rounds && row_group.item(round) < rows; ++round) {
#pragma unroll
    for (int v = 0; v < Tile::kVectors; ++v)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(x.address(row_group.item(round), v)));
  }
}

// In each round, one row group sums one whole row over one tile of columns.
template <class Tile, class Sum>
__global__ void __maxnreg__(Sum::kRegisters)
    spmm_rows(SparseRows matrix, Operands operands, RowGroup row_group, bool prefetch) {
  const typename Tile::Reader x(row_group, operands.x, operands.x_stride, operands.width);
  if (prefetch) prefetch_own_rows<Tile>(row_group, x, operands.rows);
  if (!matrix.complete) await_previous_kernel();
#pragma unroll 1
  for (int round = 0; round < row_group.rounds && row_group.item(round) < operands.rows; ++round) {
    const int row = row_group.item(round), begin = matrix.indptr[row], end = (matrix.indptr + row)[1];
    const auto batch = Sum::first_batch(row_group, matrix, begin, end);
    if (round == 0 && matrix.complete) await_previous_kernel();
    Sum sum(row_group, operands, x, row);
    sum.add_edges(matrix, batch, true);
    sum.join_subwarps();
    sum.write(begin == end);
  }
}

}  // namespace

void spmm_cuda(const Context& context, const SparseRows& matrix, const Operands& operands, const Settings& settings) {
  const RowGroup row_group(settings);
  const bool prefetch = settings.prefetch && operands.rows <= operands.x_rows;
  with_tile(operands, settings.row_group, [&]<class Tile, Reducer kReducer>(Tile, ReducerTag<kReducer>, auto affine) {
    const Grid grid = row_group.grid<Tile>(operands.rows, operands.width);
    launch(context, spmm_rows<Tile, RowSum<Tile, kReducer, decltype(affine)::value>>, grid, matrix, operands, row_group,
           prefetch);
  });
}

}  // namespace gcnrt
