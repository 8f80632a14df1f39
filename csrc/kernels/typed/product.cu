#include "kernels/typed/tile.cuh"

namespace gcnrt {
namespace {

// A block multiplies one piece by some columns of one head's matrix. Blocks that share rows are neighbours.
template <class Tile>
__global__ void __launch_bounds__(Tile::kThreads, sizeof(typename Tile::Scalar) == 8 ? 1 : 512 / Tile::kThreads)
    multiply_pieces(TypedProduct product) {
  using T = typename Tile::Scalar;
  __shared__ typename Tile::Shared shared;
  await_previous_kernel();
  if (blockIdx.x == gridDim.x - 1) return flag_bad_offsets(product.segments);
  const int in = product.x.width, out = product.y.width, tiles = ceil_div(out, Tile::kColumns);
  const int first_column = blockIdx.x % tiles * Tile::kColumns, head = blockIdx.x / tiles % product.heads;
  const TypedPiece piece = find_piece(product.segments, blockIdx.x / tiles / product.heads);
  if (piece.rows == 0) return;

  const TypedWeights& weights = product.weights;
  const bool transposed = weights.transposed;
  const TypedRows lines{weights.data, weights.line_stride, transposed ? out : in};
  const int64_t matrix = piece.type * weights.type_stride + head * weights.head_stride;
  const Lines<T> x(product.x, int64_t{head} * in, in, piece.first, piece.rows);
  const Lines<T> weight = transposed ? Lines<T>(lines, matrix, in, first_column, out - first_column)
                                     : Lines<T>(lines, matrix + first_column, out - first_column, 0, in);
  Tile tile;
  tile.multiply(shared, x, true, weight, transposed, in);

  Wide<T> bias[kQuad] = {};
  if (product.bias) {
    const T* const line = static_cast<const T*>(product.bias) + (int64_t{piece.type} * product.heads + head) * out;
#pragma unroll
    for (int i = 0; i < kQuad; ++i) bias[i] = widen(line[lesser(first_column + Tile::first_column() + i, out - 1)]);
  }
  T* const y = static_cast<T*>(const_cast<void*>(product.y.data)) + int64_t{head} * out;
  tile.finish(shared, [&](int position, int column, Wide<T>(&sums)[kQuad]) {
    const int row = position < piece.rows ? product.y.row_at(piece.first + position) : -1;
    if (row < 0) return;
    T* const line = y + row * product.y.stride;
    column += first_column;
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      sums[i] += bias[i] + (product.accumulates && column + i < out ? widen(line[column + i]) : 0);
    }
    store_quad(line, column, out, sums);
  });
}

template <class Tile>
void run(const Context& context, TypedProduct product) {
  product.segments.piece_rows = Tile::kRows;
  const int64_t blocks = product.segments.slots() * product.heads * ceil_div(product.y.width, Tile::kColumns);
  launch(context, multiply_pieces<Tile>, {blocks + 1, Tile::kThreads}, product);
}

}  // namespace

void typed_product_cuda(const Context& context, TypedProduct product) {
  with_scalar(product.dtype, [&]<class T>(T) {
    if (product.y.width <= 16) return run<Tile<T, 64, 16, 4, 16>>(context, product);
    if (product.y.width <= 32) return run<Tile<T, 64, 32, 4, 16>>(context, product);
    run<Tile<T, 128, 64, 8, 16>>(context, product);
  });
}

}  // namespace gcnrt
