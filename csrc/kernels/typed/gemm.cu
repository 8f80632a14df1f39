#include "kernels/typed/tile.cuh"

namespace gcnrt {
namespace {

// A block multiplies one piece by some columns of one head's matrix. Blocks that share rows are neighbours.
template <class Tile>
__global__ void __launch_bounds__(Tile::kThreads, sizeof(typename Tile::Scalar) == 8 ? 1 : 512 / Tile::kThreads)
    multiply_pieces(TypedGemm gemm) {
  using T = typename Tile::Scalar;
  __shared__ typename Tile::Shared shared;
  await_previous_kernel();
  if (blockIdx.x == gridDim.x - 1) return flag_bad_offsets(gemm.segments);
  const int in = gemm.x.width, out = gemm.y.width, tiles = ceil_div(out, Tile::kColumns);
  const int first_column = blockIdx.x % tiles * Tile::kColumns, head = blockIdx.x / tiles % gemm.heads;
  const TypedPiece piece = find_piece(gemm.segments, blockIdx.x / tiles / gemm.heads);
  if (piece.rows == 0) return;

  const TypedWeights& weights = gemm.weights;
  const bool transposed = weights.transposed;
  const TypedRows lines{weights.data, weights.line_stride, transposed ? out : in};
  const int64_t matrix = piece.type * weights.type_stride + head * weights.head_stride;
  const Lines<T> x(gemm.x, int64_t{head} * in, in, piece.first, piece.rows);
  const Lines<T> weight = transposed ? Lines<T>(lines, matrix, in, first_column, out - first_column)
                                     : Lines<T>(lines, matrix + first_column, out - first_column, 0, in);
  Tile tile;
  tile.multiply(shared, x, true, weight, transposed, in);

  Wide<T> bias[kQuad] = {};
  if (gemm.bias) {
    const T* const line = static_cast<const T*>(gemm.bias) + (int64_t{piece.type} * gemm.heads + head) * out;
#pragma unroll
    for (int i = 0; i < kQuad; ++i) bias[i] = widen(line[lesser(first_column + Tile::first_column() + i, out - 1)]);
  }
  T* const y = static_cast<T*>(const_cast<void*>(gemm.y.data)) + int64_t{head} * out;
  tile.finish(shared, [&](int position, int column, Wide<T>(&sums)[kQuad]) {
    const int row = position < piece.rows ? gemm.y.row_at(piece.first + position) : -1;
    if (row < 0) return;
    T* const line = y + row * gemm.y.stride;
    column += first_column;
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      sums[i] += bias[i] + (gemm.accumulates && column + i < out ? widen(line[column + i]) : 0);
    }
    store_quad(line, column, out, sums);
  });
}

template <class Tile>
void run(const Context& context, TypedGemm gemm) {
  gemm.segments.piece_rows = Tile::kRows;
  const int64_t blocks = gemm.segments.slots() * gemm.heads * ceil_div(gemm.y.width, Tile::kColumns);
  launch(context, multiply_pieces<Tile>, {blocks + 1, Tile::kThreads}, gemm);
}

}  // namespace

void typed_gemm_cuda(const Context& context, TypedGemm gemm) {
  with_scalar(gemm.dtype, [&]<class T>(T) {
    if (gemm.y.width <= 16) return run<Tile<T, 64, 16, 4, 16>>(context, gemm);
    if (gemm.y.width <= 32) return run<Tile<T, 64, 32, 4, 16>>(context, gemm);
    run<Tile<T, 128, 64, 8, 16>>(context, gemm);
  });
}

}  // namespace gcnrt
