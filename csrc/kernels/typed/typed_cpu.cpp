#include "kernels/typed/typed_cpu.h"

#include <algorithm>

#include "common/cpu_tasks.h"

namespace gcnrt {
namespace {

// The same whatever the number of threads, so that the rounding is too.
constexpr int kLeastSummedRows = 1024, kMostSummedPieces = 64;
constexpr int kProductsPerElement = 8;  // That cost as much as reading an element does.

// Calls body(piece, block) for `blocks` blocks of each piece. Each row costs `products` multiplications.
template <class Body>
void for_each_piece(const Context& context, const Segments& segments, int blocks, int64_t products, const Body& body) {
  const int cost = std::min<int64_t>(products / kProductsPerElement, 1 << 20);
  const int threads = useful_threads(context, int64_t{segments.rows} + segments.types, cost);
  run_even_ranges(context, threads, segments.slots() * blocks, [&](int64_t first, int64_t last) {
    for (int64_t task = first; task < last; ++task) {
      if (const TypedPiece piece = segments.piece(task / blocks); piece.exists()) body(piece, task % blocks);
    }
  });
}

// Each of a type's pieces adds up its share of the elements.
template <class T>
void join_pieces(const TypedOuter& outer, const TypedPiece& piece) {
  const int64_t size = outer.heads * outer.matrix_size();
  const Wide<T>* const partials = static_cast<const Wide<T>*>(outer.partials) + piece.first_partial * size;
  for (int64_t element = size * piece.index / piece.count; element < size * (piece.index + 1) / piece.count;
       ++element) {
    double sum = 0;
    for (int part = 0; part < piece.count; ++part) sum += partials[part * size + element];
    static_cast<T*>(outer.result)[piece.type * size + element] = narrow<T>(sum);
  }
}

}  // namespace

void typed_gemm_cpu(const Context& context, TypedGemm gemm) {
  const auto multiply_piece = GCNRT_CHOOSE_SIMD(multiply_piece);
  gemm.segments.piece_rows = kTypedCpuBlock;
  for_each_piece(context, gemm.segments, ceil_div(gemm.y.width, kTypedCpuBlock),
                 int64_t{gemm.heads} * gemm.x.width * gemm.y.width,
                 [&](const TypedPiece& piece, int block) { multiply_piece(gemm, piece, block); });
}

void typed_outer_cpu(const Context& context, TypedOuter outer) {
  const auto sum_piece = GCNRT_CHOOSE_SIMD(sum_piece);
  const int64_t size = outer.heads * outer.matrix_size();
  outer.segments.piece_rows = std::max(kLeastSummedRows, ceil_div(outer.segments.rows, kMostSummedPieces));
  const Bytes partials(context, outer.segments.partials() * size * element_bytes(wide_type(outer.dtype)));
  outer.partials = partials.data();
  for_each_piece(context, outer.segments, ceil_div(outer.left.width, kTypedCpuBlock), size,
                 [&](const TypedPiece& piece, int block) { sum_piece(outer, piece, block); });
  if (partials.size() == 0) return;
  for_each_piece(context, outer.segments, 1, size / kTypedCpuBlock, [&](const TypedPiece& piece, int) {
    if (piece.count > 1) with_scalar(outer.dtype, [&]<class T>(T) { join_pieces<T>(outer, piece); });
  });
}

}  // namespace gcnrt
