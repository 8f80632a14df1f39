#include "common/row_sum.cuh"
#include "spmm/spmm.h"

namespace gcnrt {
namespace {

// One crew sums one whole row over one tile of columns.
template <class Tile, Reducer kReducer>
__global__ void __maxnreg__((RowSum<Tile, kReducer>::kRegisters)) spmm_rows(SparseRows matrix, Operands operands, Crew crew, bool prefetch) {
  await_previous_kernel();
  const typename Tile::Reader x(crew, operands.x, operands.x_stride, operands.width);
  const unsigned row = crew.item();
  if (row >= operands.rows) return;
  const int begin = (matrix.indptr + row)[0], end = (matrix.indptr + row)[1];
  if (prefetch) {
    // A local graph's neighbours are the rows around this one, whose crews do the same. So x is on its way from
    // memory while the offsets and the indices are, not after them.
#pragma unroll
    for (int v = 0; v < Tile::kVectors; ++v) asm volatile("prefetch.global.L2 [%0];" ::"l"(x.address(row, v)));
  }
  RowSum<Tile, kReducer> sum(crew, operands, x, row);
  sum.add_self();
  sum.add_edges(matrix, begin, end);
  sum.join_teams();
  sum.write(begin == end);
}

}  // namespace

void spmm_cuda(const Context& context, const SparseRows& matrix, const Operands& operands, const Settings& settings) {
  const Crew crew(settings);
  const bool prefetch = settings.prefetch && operands.rows <= operands.x_rows;
  with_tile(operands, settings.crew, [&]<class Tile, Reducer kReducer>(Tile, ReducerTag<kReducer>) {
    const Grid grid = crew.grid<Tile>(operands.rows, operands.width);
    launch(context, spmm_rows<Tile, kReducer>, grid, matrix, operands, crew, prefetch);
  });
}

}  // namespace gcnrt
