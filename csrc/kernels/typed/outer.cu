#include <algorithm>

#include "kernels/typed/tile.cuh"

namespace gcnrt {
namespace {

// Pieces are as long as leaves each multiprocessor this many blocks. From benchmarks/typed.py --products.
constexpr int kBlocksPerProcessor = 8, kLeastPieceRows = 128;
constexpr int kJoinThreads = 256, kJoinElements = 1024;  // Of a block that adds up pieces.

// A block sums one tile of one head's matrix over one piece. A type's only piece goes straight to the result.
template <class Tile>
__global__ void __launch_bounds__(Tile::kThreads, sizeof(typename Tile::Scalar) == 8 ? 1 : 512 / Tile::kThreads)
    sum_pieces(TypedOuter outer) {
  using T = typename Tile::Scalar;
  __shared__ typename Tile::Shared shared;
  await_previous_kernel();
  if (blockIdx.x == gridDim.x - 1) return flag_bad_offsets(outer.segments);
  const int rows = outer.left.width, columns = outer.right.width;
  const int across = ceil_div(columns, Tile::kColumns), tiles = across * ceil_div(rows, Tile::kRows);
  const int first_row = blockIdx.x % tiles / across * Tile::kRows, first_column = blockIdx.x % across * Tile::kColumns;
  const int head = blockIdx.x / tiles % outer.heads;
  const TypedPiece piece = find_piece(outer.segments, blockIdx.x / tiles / outer.heads);
  if (!piece.exists()) return;

  const Lines<T> left(outer.left, int64_t{head} * rows + first_row, rows - first_row, piece.first, piece.rows);
  const Lines<T> right(outer.right, int64_t{head} * columns + first_column, columns - first_column, piece.first,
                       piece.rows);
  Tile tile;
  tile.multiply(shared, left, false, right, false, piece.rows);

  const int64_t matrix = piece.count == 1 ? piece.type : piece.first_partial + piece.index;
  tile.finish(shared, [&](int row, int column, Wide<T>(&sums)[kQuad]) {
    if (first_row + row >= rows) return;
    const int64_t line = ((matrix * outer.heads + head) * rows + first_row + row) * columns;
    if (piece.count == 1) return store_quad(static_cast<T*>(outer.result) + line, first_column + column, columns, sums);
    store_quad(static_cast<Wide<T>*>(outer.partials) + line, first_column + column, columns, sums);
  });
}

// The blocks of all of a type's pieces share out its elements. Where pieces are many, several lanes take one element.
template <class T>
__global__ void __launch_bounds__(kJoinThreads) join_pieces(TypedOuter outer, int blocks_per_slot) {
  constexpr int kManyPieces = 32, kMostSlices = 8;
  await_previous_kernel();
  const TypedPiece piece = find_piece(outer.segments, blockIdx.x / blocks_per_slot);
  if (piece.count <= 1) return;
  const int slices = piece.count >= kManyPieces ? kMostSlices : 1, lanes = kWarpLanes / slices;
  const int lane = threadIdx.x % lanes, slice = threadIdx.x % kWarpLanes / lanes;
  const int64_t size = outer.heads * outer.matrix_size(), per_block = kJoinThreads / slices;
  const Wide<T>* const partials = static_cast<const Wide<T>*>(outer.partials) + piece.first_partial * size;
  const int64_t block = int64_t{piece.index} * blocks_per_slot + blockIdx.x % blocks_per_slot;
  for (int64_t first = block * per_block; first < size; first += per_block * piece.count * blocks_per_slot) {
    const int64_t element = first + threadIdx.x / kWarpLanes * lanes + lane;
    double sum = 0;
    if (element < size) {
#pragma unroll 8
      for (int part = slice; part < piece.count; part += slices) sum += partials[part * size + element];
    }
    for (int distance = lanes; distance < kWarpLanes; distance *= 2) sum += __shfl_xor_sync(kWholeWarp, sum, distance);
    if (element < size && slice == 0) static_cast<T*>(outer.result)[piece.type * size + element] = narrow<T>(sum);
  }
}

template <class Tile>
void run(const Context& context, TypedOuter outer) {
  using T = typename Tile::Scalar;
  Segments& segments = outer.segments;
  const int64_t size = outer.heads * outer.matrix_size();
  const int64_t tiles =
      int64_t{outer.heads} * ceil_div(outer.left.width, Tile::kRows) * ceil_div(outer.right.width, Tile::kColumns);
  const int64_t pieces = ceil_div(kBlocksPerProcessor * gpu::describe(context.device).processors, tiles);
  segments.piece_rows = round_up(std::max<int64_t>(ceil_div(segments.rows, pieces), 1), kLeastPieceRows);
  const Buffer<Wide<T>> partials(context, segments.partials() * size);
  outer.partials = partials.data();
  launch(context, sum_pieces<Tile>, {segments.slots() * tiles + 1, Tile::kThreads}, outer);
  if (partials.size() == 0) return;
  const int blocks_per_slot = std::min(ceil_div(size, kJoinElements), 4 * tiles);
  launch(context, join_pieces<T>, {segments.slots() * blocks_per_slot, kJoinThreads}, outer, blocks_per_slot);
}

}  // namespace

void typed_outer_cuda(const Context& context, TypedOuter outer) {
  const int narrower = std::min(outer.left.width, outer.right.width);
  with_scalar(outer.dtype, [&]<class T>(T) {
    if (narrower <= 16) return run<Tile<T, 16, 16, 4, 32, 4>>(context, outer);
    if (narrower <= 32) return run<Tile<T, 32, 32, 4, 32, 2>>(context, outer);
    run<Tile<T, 64, 64, 8, 16>>(context, outer);
  });
}

}  // namespace gcnrt
