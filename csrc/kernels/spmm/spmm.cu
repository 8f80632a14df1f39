#include "common/row_sum.cuh"
#include "kernels/spmm/spmm.h"

namespace gcnrt {
namespace {

// A local graph's neighbours are the rows around each row. If every crew asks for its own rows, x is on its way from
// memory while the offsets and the indices are, not after them.
template <class Tile>
__device__ void prefetch_own_rows(const Crew& crew, const typename Tile::Reader& x, int rows) {
#pragma unroll 1
  for (int round = 0; round < crew.rounds && crew.item(round) < rows; ++round) {
#pragma unroll
    for (int v = 0; v < Tile::kVectors; ++v)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(x.address(crew.item(round), v)));
  }
}

// In each round, one crew sums one whole row over one tile of columns.
template <class Tile, class Sum>
__global__ void __maxnreg__(Sum::kRegisters) spmm_rows(SparseRows matrix, Operands operands, Crew crew, bool prefetch) {
  const typename Tile::Reader x(crew, operands.x, operands.x_stride, operands.width);
  if (prefetch) prefetch_own_rows<Tile>(crew, x, operands.rows);
  if (!matrix.complete) await_previous_kernel();
#pragma unroll 1
  for (int round = 0; round < crew.rounds && crew.item(round) < operands.rows; ++round) {
    const int row = crew.item(round), begin = matrix.indptr[row], end = (matrix.indptr + row)[1];
    const auto batch = Sum::first_batch(crew, matrix, begin, end);
    if (round == 0 && matrix.complete) await_previous_kernel();
    Sum sum(crew, operands, x, row);
    sum.add_edges(matrix, batch, true);
    sum.join_teams();
    sum.write(begin == end);
  }
}

}  // namespace

void spmm_cuda(const Context& context, const SparseRows& matrix, const Operands& operands, const Settings& settings) {
  const Crew crew(settings);
  const bool prefetch = settings.prefetch && operands.rows <= operands.x_rows;
  with_tile(operands, settings.crew, [&]<class Tile, Reducer kReducer>(Tile, ReducerTag<kReducer>) {
    const Grid grid = crew.grid<Tile>(operands.rows, operands.width);
    launch(context, spmm_rows<Tile, RowSum<Tile, kReducer>>, grid, matrix, operands, crew, prefetch);
  });
}

}  // namespace gcnrt
