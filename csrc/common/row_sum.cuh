// One row group's running reduction of one row over one tile of columns: the inner loop of spmm and sag.
#pragma once

#include <cmath>

#include "common/row_group.cuh"
#include "common/write_result.cuh"

namespace gcnrt {

// A self-loop may outweigh a row's other edges, and each term added after it is then rounded at its size. This many
// cost about one rounding, so a short row starts from its loop, whose load is hidden there. A longer row ends with it.
inline constexpr int kMostTermsAfterLoop = 16;

template <class Tile, Reducer kReducer, bool kAffine>
class RowSum {
  using T = typename Tile::Scalar;
  using W = Wide<T>;
  using Slice = typename Tile::Slice;
  using Reader = typename Tile::Reader;
  using WidePack = Pack<W, Tile::kPack>;
  static constexpr bool kIsMax = kReducer == Reducer::kMax;

 public:
  static constexpr int kRegisters = kReducer == Reducer::kSum ? Tile::kRegisters : 64;

  __device__ RowSum(const RowGroup& row_group, const Operands& operands, const Reader& x, int row)
      : row_group_(row_group), operands_(operands), x_(x), row_(row), scale_(factor(operands.epilogue.row_scale, row)) {
    clear();
  }

  __device__ void clear() {
    Tile::each([&](int v, int i) { sums_[v][i] = kIsMax ? -INFINITY : 0; });
  }

  // A sub-warp's next edges. Sub-warps take batches in turn, so their loads of indices and values share cache lines.
  struct Batch {
    int first, left;  // `left` counts to the end of the row or group, and may be negative.
    int neighbours[Tile::kInFlight];
    W weights[Tile::kInFlight];
  };

  // Reads the graph and nothing else.
  __device__ static Batch first_batch(const RowGroup& row_group, const SparseRows& matrix, int begin, int end) {
    const int first = begin + row_group.subwarp() * Tile::kInFlight;
    return batch_at(matrix, first, end - first);
  }

  // The loop ends on the loads of features: were they added in the pass that loads them, the compiler would interleave
  // the two and leave fewer loads in flight.
  __device__ void add_edges(const SparseRows& matrix, Batch batch, bool ends_row) {
    const bool loop_leads = batch.left <= kMostTermsAfterLoop * row_group_.subwarps;
    if (ends_row && loop_leads) add_self();
    const int step = row_group_.subwarps * Tile::kInFlight;
    Slice slices[Tile::kInFlight];
    gather(batch, slices);
#pragma unroll 1
    while (batch.left > step) {
      add(batch, slices);
      batch = batch_at(matrix, batch.first + step, batch.left - step);
      gather(batch, slices);
    }
    add(batch, slices);
    if (ends_row && !loop_leads) add_self();
  }

  __device__ void add_carry() {
    const Carry& carry = operands_.carry;
    if (kReducer != Reducer::kSum || !carry.spans) return;
    const Carry::Span span = carry.spans[row_];
#pragma unroll 1
    for (int piece = row_group_.subwarp(); piece < span.count; piece += row_group_.subwarps) {
      const W* const sums = static_cast<const W*>(carry.sums) + (span.first + piece * Carry::kStep) * carry.stride;
#pragma unroll
      for (int v = 0; v < Tile::kVectors; ++v) {
        if (Tile::column(row_group_, v) < operands_.width) merge(v, WidePack::load(sums + Tile::column(row_group_, v)));
      }
    }
  }

  // Afterwards every sub-warp holds the row group's total. `mask` names the lanes that get here, or have left the
  // kernel.
  __device__ void join_subwarps(unsigned mask = kWholeWarp) {
#pragma unroll 1
    for (int distance = row_group_.lanes; distance < row_group_.threads; distance *= 2) {
      Tile::each([&](int v, int i) { merge(sums_[v][i], __shfl_xor_sync(mask, sums_[v][i], distance)); });
    }
  }

  // Partial sums travel between row groups through `tile`, which holds lanes x kPerLane values.
  __device__ void save(W* tile) const {
    if (row_group_.subwarp() != 0) return;
#pragma unroll
    for (int v = 0; v < Tile::kVectors; ++v) WidePack::of(sums_[v]).store(tile + place_in_tile(v));
  }

  // Adds the `count` tiles that lie `stride` values apart, the sub-warps taking them in turn.
  __device__ void add_saved(const W* tiles, int count, int64_t stride) {
    constexpr int kAtOnce = ceil_div(Tile::kInFlight * sizeof(Slice), sizeof(sums_));  // As many registers as a batch.
#pragma unroll 1
    for (int first = row_group_.subwarp(); first < count; first += row_group_.subwarps * kAtOnce) {
      WidePack saved[kAtOnce][Tile::kVectors];
#pragma unroll
      for (int i = 0; i < kAtOnce * Tile::kVectors; ++i) {
        const int u = i / Tile::kVectors, v = i % Tile::kVectors,
                  tile = min(first + u * row_group_.subwarps, count - 1);
        saved[u][v] = WidePack::load_shared_by_blocks(tiles + tile * stride + place_in_tile(v));
      }
#pragma unroll
      for (int i = 0; i < kAtOnce * Tile::kVectors; ++i) {
        const int u = i / Tile::kVectors, v = i % Tile::kVectors;
        if (first + u * row_group_.subwarps < count) merge(v, saved[u][v]);
      }
    }
  }

  __device__ void write(bool row_is_empty) {
    if (row_group_.subwarp() != 0) return;
    if (kIsMax) Tile::each([&](int v, int i) { sums_[v][i] = row_is_empty ? 0 : sign() * sums_[v][i]; });
    const Finish<T, kAffine> finish{operands_.epilogue};
#pragma unroll
    for (int v = 0; v < Tile::kVectors; ++v) {
      // Or the addresses of the residual and the mask would be worked out early, and spilled.
      const int column = kAffine ? Tile::column(row_group_, v) : settled(Tile::column(row_group_, v));
      write_result(finish, operands_, row_, column, scale_, sums_[v]);
    }
  }

  // For kernels that add the edges themselves.
  __device__ typename Tile::Sums& sums() { return sums_; }

 private:
  __device__ static Batch batch_at(const SparseRows& matrix, int first, int left) {
    const int* const indices = settled(matrix.indices + first);
    const W* const values = settled(static_cast<const W*>(matrix.values) + first);
    const int weighted_left = settled(matrix.values ? left : 0);
    Batch batch;
    batch.first = first;
    batch.left = left;
#pragma unroll
    for (int u = 0; u < Tile::kInFlight; ++u) batch.neighbours[u] = u < left ? indices[u] : 0;
#pragma unroll
    for (int u = 0; u < Tile::kInFlight; ++u) batch.weights[u] = u < weighted_left ? values[u] : 1;
    return batch;
  }

  // The self-loop. Only the first sub-warp adds it.
  __device__ void add_self() {
    if (kIsMax || !operands_.epilogue.self_weight || row_group_.subwarp() != 0) return;
    const W weight = factor(operands_.epilogue.self_weight, row_);
    const Slice own = x_[row_];
    Tile::each([&](int v, int i) { sums_[v][i] += weight == 0 ? 0 : weight * own.packs[v].wide(i); });
  }

  // Edges past the end get features of zero.
  __device__ void gather(const Batch& batch, Slice (&slices)[Tile::kInFlight]) const {
#pragma unroll
    for (int u = 0; u < Tile::kInFlight; ++u) slices[u] = x_.read_if(u < batch.left, batch.neighbours[u]);
  }

  __device__ void add(const Batch& batch, const Slice (&slices)[Tile::kInFlight]) {
#pragma unroll
    for (int u = 0; u < Tile::kInFlight; ++u) {
      if (kReducer != Reducer::kSum && u >= batch.left) return;
      add_edge(batch.first + u, batch.neighbours[u], batch.weights[u], slices[u]);
    }
  }

  __device__ static W factor(const void* factors, int index) {
    return factors ? static_cast<const W*>(factors)[index] : 1;
  }

  __device__ static void merge(W& total, W value) {
    total = !kIsMax ? total + value : value > total || value != value ? value : total;
  }

  __device__ void merge(int vector, const WidePack& values) {
#pragma unroll
    for (int i = 0; i < Tile::kPack; ++i) merge(sums_[vector][i], values[i]);
  }

  __device__ W sign() const { return operands_.reducer == Reducer::kMin ? -1 : 1; }

  __device__ int place_in_tile(int vector) const {
    return (vector * row_group_.lanes + row_group_.lane()) * Tile::kPack;
  }

  __device__ void add_edge(int edge, int neighbour, W weight, const Slice& slice) {
    if constexpr (kReducer == Reducer::kTied) {
      const Ties& ties = operands_.ties;
      const int width = operands_.width;
      const Slice inputs = Reader(row_group_, ties.inputs, width, width)[ties.rows_are_sources ? row_ : neighbour];
      const Slice extremes = Reader(row_group_, ties.extremes, width, width)[ties.rows_are_sources ? neighbour : row_];
      const W tie_weight = factor(ties.weights, edge);
      Tile::each([&](int v, int i) {
        if (!attains(tie_weight, inputs.packs[v][i], extremes.packs[v][i])) return;
        sums_[v][i] += weight * slice.packs[v].wide(i);
      });
    } else {
      if (kIsMax) weight *= sign();
      Tile::each([&](int v, int i) { merge(sums_[v][i], weight * slice.packs[v].wide(i)); });
    }
  }

  const RowGroup& row_group_;
  const Operands& operands_;
  const Reader& x_;
  const int row_;
  const W scale_;  // Loaded first, so that its latency passes while the edges are summed.
  typename Tile::Sums sums_;
};

}  // namespace gcnrt
