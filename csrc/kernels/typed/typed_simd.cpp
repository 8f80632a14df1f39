#include "common/cpu_vectors.h"
#include "kernels/typed/typed_cpu.h"

namespace gcnrt::GCNRT_ISA {
namespace {

constexpr int kBlock = kTypedCpuBlock, kOwnRows = 4;

// Wide values. The padding keeps a column's elements out of one cache set.
template <class W>
struct alignas(kCacheLineBytes) Block {
  static constexpr int kPitch = kBlock + kCacheLineBytes / sizeof(W);
  W at[kBlock][kPitch];
};

// A thread's operands and sums: too large for its stack, and made when it first needs them.
template <class W>
struct Workspace {
  Block<W> left, right, sums;

  static Workspace& mine() {
    thread_local struct Owner {
      Workspace* const workspace = new Workspace();
      ~Owner() { delete workspace; }
    } owner;
    return *owner.workspace;
  }
};

template <class T>
GCNRT_INLINE void widen_line(const T* from, int width, Wide<T>* to) {
  constexpr int kLanes = kFullLanes<T>;
  int column = 0;
  for (; column + kLanes <= width; column += kLanes) store<kLanes>(to + column, load<kLanes>(from + column));
  for (; column < width; ++column) to[column] = widen(from[column]);
}

template <class T>
GCNRT_INLINE void narrow_line(const Wide<T>* from, int width, T* to) {
  constexpr int kLanes = kFullLanes<T>;
  int column = 0;
  for (; column + kLanes <= width; column += kLanes) store<kLanes>(to + column, load<kLanes>(from + column));
  for (; column < width; ++column) to[column] = narrow<T>(from[column]);
}

// block[line][i] = matrix[first + line][column + i], or block[i][line] if `transposing`.
template <class T>
void fetch(const TypedRows& matrix, int first, int lines, int64_t column, int width, bool transposing,
           Block<Wide<T>>& block) {
  for (int line = 0; line < lines; ++line) {
    const int row = matrix.row_at(first + line);
    const T* const from = row < 0 ? nullptr : static_cast<const T*>(matrix.data) + row * matrix.stride + column;
    if (from && !transposing) {
      widen_line(from, width, block.at[line]);
    } else {
      for (int i = 0; i < width; ++i) (transposing ? block.at[i][line] : block.at[line][i]) = from ? widen(from[i]) : 0;
    }
  }
}

// kOwnRows x kVectors vectors of sums, kept in registers.
template <class W, int kVectors, bool kLeftIsTransposed>
GCNRT_INLINE void add_corner(Workspace<W>& space, int row, int column, int steps, bool is_first) {
  constexpr int kLanes = kFullLanes<W>;
  Vector<W, kLanes> run[kOwnRows][kVectors] = {};
  for (int step = 0; step < steps; ++step) {
    for (int r = 0; r < kOwnRows; ++r) {
      const W factor = kLeftIsTransposed ? space.left.at[step][row + r] : space.left.at[row + r][step];
      for (int v = 0; v < kVectors; ++v) run[r][v] += factor * load<kLanes>(&space.right.at[step][column + v * kLanes]);
    }
  }
  for (int r = 0; r < kOwnRows; ++r) {
    for (int v = 0; v < kVectors; ++v) {
      W* const sums = &space.sums.at[row + r][column + v * kLanes];
      store<kLanes>(sums, is_first ? run[r][v] : run[r][v] + load<kLanes>(sums));
    }
  }
}

// sums (+)= left @ right. It also fills the rest of the last corners, from what earlier calls left there, unread.
template <class W, bool kLeftIsTransposed>
void add_product(Workspace<W>& space, int rows, int columns, int steps, bool is_first) {
  constexpr int kLanes = kFullLanes<W>;
  for (int column = 0; column < columns; column += 2 * kLanes) {
    for (int row = 0; row < rows; row += kOwnRows) {
      if (columns - column > kLanes) {
        add_corner<W, 2, kLeftIsTransposed>(space, row, column, steps, is_first);
      } else {
        add_corner<W, 1, kLeftIsTransposed>(space, row, column, steps, is_first);
      }
    }
  }
}

template <class T>
void multiply_head(const TypedGemm& gemm, const TypedPiece& piece, int64_t head, int first_column) {
  auto& space = Workspace<Wide<T>>::mine();
  const TypedWeights& weights = gemm.weights;
  const int in = gemm.x.width, out = gemm.y.width, columns = lesser(kBlock, out - first_column);
  const TypedRows lines{weights.data, weights.line_stride, weights.transposed ? out : in};
  const int64_t matrix = piece.type * weights.type_stride + head * weights.head_stride;
  for (int depth = 0; depth == 0 || depth < in; depth += kBlock) {
    const int steps = lesser(kBlock, in - depth);
    fetch<T>(gemm.x, piece.first, piece.rows, head * in + depth, steps, false, space.left);
    if (weights.transposed) {
      fetch<T>(lines, first_column, columns, matrix + depth, steps, true, space.right);
    } else {
      fetch<T>(lines, depth, steps, matrix + first_column, columns, false, space.right);
    }
    add_product<Wide<T>, false>(space, piece.rows, columns, steps, depth == 0);
  }
  T* const y = static_cast<T*>(const_cast<void*>(gemm.y.data)) + head * out + first_column;
  const int64_t first_bias = (int64_t{piece.type} * gemm.heads + head) * out + first_column;
  for (int position = 0; position < piece.rows; ++position) {
    Wide<T>* const sums = space.sums.at[position];
    if (const T* const bias = static_cast<const T*>(gemm.bias)) {
      for (int i = 0; i < columns; ++i) sums[i] += widen(bias[first_bias + i]);
    }
    const int row = gemm.y.row_at(piece.first + position);
    if (row < 0) continue;
    T* const line = y + row * gemm.y.stride;
    for (int i = 0; i < columns && gemm.accumulates; ++i) sums[i] += widen(line[i]);
    narrow_line(sums, columns, line);
  }
}

template <class T>
void sum_block(const TypedOuter& outer, const TypedPiece& piece, int64_t head, int first_row, int first_column) {
  auto& space = Workspace<Wide<T>>::mine();
  const int height = outer.left.width, width = outer.right.width;
  const int rows = lesser(kBlock, height - first_row), columns = lesser(kBlock, width - first_column);
  for (int depth = 0; depth == 0 || depth < piece.rows; depth += kBlock) {
    const int steps = lesser(kBlock, piece.rows - depth);
    fetch<T>(outer.left, piece.first + depth, steps, head * height + first_row, rows, false, space.left);
    fetch<T>(outer.right, piece.first + depth, steps, head * width + first_column, columns, false, space.right);
    add_product<Wide<T>, true>(space, rows, columns, steps, depth == 0);
  }
  const int64_t matrix = piece.count == 1 ? piece.type : piece.first_partial + piece.index;
  for (int row = 0; row < rows; ++row) {
    const int64_t at = ((matrix * outer.heads + head) * height + first_row + row) * width + first_column;
    if (piece.count == 1) {
      narrow_line(space.sums.at[row], columns, static_cast<T*>(outer.result) + at);
    } else {
      narrow_line(space.sums.at[row], columns, static_cast<Wide<T>*>(outer.partials) + at);
    }
  }
}

}  // namespace

void multiply_piece(const TypedGemm& gemm, const TypedPiece& piece, int block) {
  with_scalar(gemm.dtype, [&]<class T>(T) {
    for (int head = 0; head < gemm.heads && piece.rows > 0; ++head) multiply_head<T>(gemm, piece, head, block * kBlock);
  });
}

void sum_piece(const TypedOuter& outer, const TypedPiece& piece, int block) {
  with_scalar(outer.dtype, [&]<class T>(T) {
    for (int head = 0; head < outer.heads; ++head) {
      for (int column = 0; column < outer.right.width; column += kBlock)
        sum_block<T>(outer, piece, head, block * kBlock, column);
    }
  });
}

}  // namespace gcnrt::GCNRT_ISA
