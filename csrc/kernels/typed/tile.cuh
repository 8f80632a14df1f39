// A thread block's share of a GEMM, on CUDA cores: operands pass through shared memory in panels, and each
// thread keeps a few rows of four columns.
#pragma once

#include "common/launch.cuh"
#include "common/pack.cuh"
#include "kernels/typed/typed.h"

namespace gcnrt {

inline constexpr int kQuad = 4;

// The piece in a slot. The whole warp calls this, and tries 32 types at a time.
__device__ inline TypedPiece find_piece(const Segments& segments, int64_t slot) {
  int low = 0;
  for (int span = segments.types; span > 1;) {
    const int step = ceil_div(span, kWarpLanes), ahead = threadIdx.x % kWarpLanes * step;
    const bool reached = ahead == 0 || (ahead < span && segments.first_slot(low + ahead) <= slot);
    const int passed = (kWarpLanes - 1 - __clz(__ballot_sync(kWholeWarp, reached))) * step;
    low += passed;
    span = lesser(step, span - passed);
  }
  return segments.piece(low, slot);
}

// A grid has one block more than its work needs, which only does this. In the others it would cost registers.
__device__ inline void flag_bad_offsets(const Segments& segments) {
  if (!segments.bad_flag) return;
#pragma unroll 1
  for (int type = threadIdx.x; type < segments.types; type += blockDim.x) {
    const int begin = segments.offsets[type], end = segments.offsets[type + 1];
    if (begin > end || (type == 0 && begin != 0) || (type == segments.types - 1 && end != segments.rows))
      *segments.bad_flag = 1;
  }
}

// A window on lines of adjacent elements, with zeros all around it.
template <class T>
struct Lines {
  TypedRows matrix;  // `data` points to the window's first column, and `width` is the window's.
  int first, count;
  bool packed;

  __device__ Lines(TypedRows rows, int64_t column, int width, int first, int count)
      : matrix(rows), first(first), count(count) {
    matrix.data = static_cast<const T*>(rows.data) + column;
    matrix.width = width;
    packed = (reinterpret_cast<uintptr_t>(matrix.data) / sizeof(T) | matrix.stride | width) % kQuad == 0;
  }

  __device__ Pack<T, kQuad> quad(int line, int column) const {
    const int row = line < count && column < matrix.width ? matrix.row_at(first + line) : -1;
    if (row < 0) return {};
    const T* const from = static_cast<const T*>(matrix.data) + row * matrix.stride + column;
    if (packed) return Pack<T, kQuad>::load(from);
    T elements[kQuad];
#pragma unroll
    for (int i = 0; i < kQuad; ++i) elements[i] = column + i < matrix.width ? from[i] : T{};
    Pack<T, kQuad> pack;
    memcpy(pack.units, elements, sizeof(elements));
    return pack;
  }
};

// kDepth steps of one operand on their way from global to shared memory.
template <class T, int kExtent, int kDepth, int kThreads>
struct Panel {
  static constexpr int kQuads = kExtent * kDepth / kQuad / kThreads;
  static_assert(kQuads * kQuad * kThreads == kExtent * kDepth);
  using Shared = Wide<T>[kDepth][kExtent + kQuad];  // The padding spreads a transposing store over the banks.

  Pack<T, kQuad> quads[kQuads];

  // With `along_depth`, a line holds the steps of one row or column of the result; otherwise a line is a step.
  __device__ void fetch(const Lines<T>& lines, bool along_depth, int depth) {
#pragma unroll
    for (int q = 0; q < kQuads; ++q) {
      const int at = (q * kThreads + threadIdx.x) * kQuad;
      quads[q] = lines.quad(along_depth ? at / kDepth : depth + at / kExtent,
                            along_depth ? depth + at % kDepth : at % kExtent);
    }
  }

  __device__ void stash(Shared& shared, bool along_depth) const {
#pragma unroll
    for (int q = 0; q < kQuads; ++q) {
      const int at = (q * kThreads + threadIdx.x) * kQuad;
      const Wide<T> values[kQuad] = {quads[q].wide(0), quads[q].wide(1), quads[q].wide(2), quads[q].wide(3)};
      if (along_depth) {
#pragma unroll
        for (int i = 0; i < kQuad; ++i) shared[at % kDepth + i][at / kDepth] = values[i];
      } else {
        Pack<Wide<T>, kQuad>::of(values).store(&shared[at / kExtent][at % kExtent]);
      }
    }
  }
};

// kRows x kColumns of a result. kSlices groups of threads share out the steps, for results too small to occupy a block.
template <class T, int kTileRows, int kTileColumns, int kOwnRows, int kDepth, int kSlices = 1>
struct Tile {
  using Scalar = T;
  using Quad = Pack<Wide<T>, kQuad>;
  static constexpr int kRows = kTileRows, kColumns = kTileColumns;
  static constexpr int kAcross = kColumns / kQuad, kSliceThreads = kRows / kOwnRows * kAcross;
  static constexpr int kThreads = kSliceThreads * kSlices;
  using Left = Panel<T, kRows, kDepth, kThreads>;
  using Right = Panel<T, kColumns, kDepth, kThreads>;

  union alignas(kPackBytes) Shared {
    struct {
      typename Left::Shared left;
      typename Right::Shared right;
    } panels;
    Quad of_slices[kSlices > 1 ? kThreads : 1];
  };

  Wide<T> sums[kOwnRows][kQuad] = {};

  __device__ static int slice() { return threadIdx.x / kSliceThreads; }
  __device__ static int first_row() { return threadIdx.x % kSliceThreads / kAcross * kOwnRows; }
  __device__ static int first_column() { return threadIdx.x % kAcross * kQuad; }

  // The next panels are fetched while these are multiplied.
  __device__ void multiply(Shared& shared, const Lines<T>& left, bool left_along_depth, const Lines<T>& right,
                           bool right_along_depth, int steps) {
    Left left_panel;
    Right right_panel;
    Wide<T> run[kOwnRows][kQuad] = {};
    for (int depth = -kDepth; depth < steps; depth += kDepth) {
      const bool more = depth + kDepth < steps;
      if (more) {
        left_panel.fetch(left, left_along_depth, depth + kDepth);
        right_panel.fetch(right, right_along_depth, depth + kDepth);
      }
      if (depth >= 0) add_panels(shared, run);
      if (!more || (depth + kDepth) % kTypedRunLength == 0) end_run(run);
      if (!more) break;
      __syncthreads();
      left_panel.stash(shared.panels.left, left_along_depth);
      right_panel.stash(shared.panels.right, right_along_depth);
      __syncthreads();
    }
  }

  // Calls write(row, column, four sums) once for each quad of the tile.
  template <class Write>
  __device__ void finish(Shared& shared, const Write& write) {
#pragma unroll
    for (int row = 0; row < kOwnRows; ++row) {
      if constexpr (kSlices > 1) {
        __syncthreads();
        shared.of_slices[threadIdx.x] = Quad::of(sums[row]);
        __syncthreads();
        for (int other = 1; other < kSlices && slice() == 0; ++other) {
          const Quad theirs = shared.of_slices[other * kSliceThreads + threadIdx.x];
#pragma unroll
          for (int i = 0; i < kQuad; ++i) sums[row][i] += theirs[i];
        }
      }
      if (slice() == 0) write(first_row() + row, first_column(), sums[row]);
    }
  }

 private:
  __device__ static void add_panels(const Shared& shared, Wide<T> (&run)[kOwnRows][kQuad]) {
#pragma unroll
    for (int turn = 0; turn < kDepth / kSlices; ++turn) {
      const int step = turn * kSlices + slice();
      const auto down = Pack<Wide<T>, kOwnRows>::load(&shared.panels.left[step][first_row()]);
      const auto across = Quad::load(&shared.panels.right[step][first_column()]);
#pragma unroll
      for (int i = 0; i < kOwnRows * kQuad; ++i) run[i / kQuad][i % kQuad] += down[i / kQuad] * across[i % kQuad];
    }
  }

  __device__ void end_run(Wide<T> (&run)[kOwnRows][kQuad]) {
#pragma unroll
    for (int i = 0; i < kOwnRows * kQuad; ++i) {
      sums[i / kQuad][i % kQuad] += run[i / kQuad][i % kQuad];
      run[i / kQuad][i % kQuad] = 0;
    }
  }
};

// Writes line[column...] as far as `width`. The line is aligned if the width is a multiple of four.
template <class T>
__device__ void store_quad(T* line, int column, int width, const Wide<T> (&values)[kQuad]) {
  if (column >= width) return;
  if (width % kQuad == 0) return Pack<T, kQuad>::of(values).store(line + column);
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    if (column + i < width) line[column + i] = narrow<T>(values[i]);
  }
}

}  // namespace gcnrt
