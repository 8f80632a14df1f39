// The ring of stages in shared memory, and the producer warp that fills it.
#pragma once

#include "common/launch.cuh"
#include "common/ptx.cuh"
#include "kernels/spmm_tc/spmm_tc.h"

namespace gcnrt {

// One stage in shared memory. The 32 rows of x follow it, and then any weights.
struct alignas(16) StageHeader {
  uint64_t bits[kWarpLanes];
  union {
    float column_scale[kStageColumns];
    int value_offsets[kWarpLanes];
  };
  ptx::Barrier filled, drained;
};

static_assert(sizeof(StageHeader) == kStageHeaderBytes);

// One warp's place in the ring.
class Ring {
 public:
  __device__ Ring(char* block_memory, const BlockShape& shape) : block_memory_(block_memory), shape_(shape) {}

  __device__ char* block_memory() const { return block_memory_; }
  __device__ StageHeader& header() const { return *reinterpret_cast<StageHeader*>(stage()); }
  __device__ char* row(int column) const { return stage() + kStageHeaderBytes + column * shape_.row_pitch(); }
  __device__ float* values() const { return reinterpret_cast<float*>(stage() + shape_.values_offset()); }
  __device__ const float* values_of_lane() const {
    return values() + (header().value_offsets[threadIdx.x % kWarpLanes] - header().value_offsets[0]);
  }
  __device__ bool has_values() const { return shape_.weight_terms > 0; }
  __device__ int parity() const { return parity_; }

  __device__ void advance() {
    if (++index_ == shape_.ring_stages()) index_ = 0, parity_ ^= 1;
  }

 private:
  __device__ char* stage() const { return block_memory_ + shape_.ring_offset() + index_ * shape_.stage_bytes(); }

  char* block_memory_;
  BlockShape shape_;
  int index_ = 0, parity_ = 0;
};

// The part of each row of x that one pass over the stages reads.
struct RowSlice {
  const char* first;
  int stride, size;  // In bytes. The size is a multiple of 16.
};

class Producer {
 public:
  // Each lane arrives once for its small copies, and one lane once more to announce the TMA copies.
  __device__ static int arrivals(bool tma) { return kWarpLanes + tma; }

  __device__ Producer(const TileView& tiles, Ring ring, bool tma) : tiles_(tiles), ring_(ring), tma_(tma) {}

  // A stage's rows are found through two dependent loads, its number and then its columns. Each is made a batch ahead.
  __device__ void feed(const int* stages, int count, const RowSlice& x) {
    Batch next = with_columns(numbers(stages, 0, count)), after = numbers(stages, kBatch, count);
    for (int first = 0; first < count; first += kBatch) {
      const Batch now = next;
      next = with_columns(after);
      after = numbers(stages, first + 2 * kBatch, count);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i < count) fill(now.stages[i], now.columns[i], now.value_bounds[i], x);
      }
    }
  }

 private:
  static constexpr int kBatch = 4;

  struct Batch {
    int stages[kBatch], columns[kBatch];
    int value_bounds[kBatch];  // In even lanes where the stage's weights start, and in odd ones where they end.
  };

  __device__ static int lane() { return threadIdx.x % kWarpLanes; }
  __device__ static int64_t entry(int stage) { return int64_t{stage} * kWarpLanes + lane(); }

  __device__ static Batch numbers(const int* stages, int first, int count) {
    Batch batch{};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) batch.stages[i] = stages[min(first + i, count - 1)];
    return batch;
  }

  __device__ Batch with_columns(Batch batch) const {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      batch.columns[i] = tiles_.columns[entry(batch.stages[i])];
      if (ring_.has_values())
        batch.value_bounds[i] = tiles_.value_offsets[(batch.stages[i] + lane() % 2) * int64_t{kWarpLanes}];
    }
    return batch;
  }

  __device__ void fill(int stage, int column, int value_bound, const RowSlice& x) {
    const int first_value = ring_.has_values() ? __shfl_sync(kWholeWarp, value_bound, 0) : 0;
    const int value_count = ring_.has_values() ? __shfl_sync(kWholeWarp, value_bound, 1) - first_value : 0;
    StageHeader& header = ring_.header();
    header.drained.wait(ring_.parity() ^ 1);
    ptx::copy_async<8>(&header.bits[lane()], tiles_.bits + entry(stage));
    if (ring_.has_values()) ptx::copy_async<4>(&header.value_offsets[lane()], tiles_.value_offsets + entry(stage));
    if (tiles_.column_scale) ptx::copy_async<4>(&header.column_scale[lane()], tiles_.column_scale + column);
    if (tma_) {
      copy_by_tma(column, x, tiles_.values + first_value, value_count);
    } else {
      copy_rows_by_packs(column, x);
      for (int i = lane() * 4; i < value_count; i += kWarpLanes * 4)
        ptx::copy_async<kPackBytes>(ring_.values() + i, tiles_.values + first_value + i);
    }
    header.filled.arrive_after_copies();
    ring_.advance();
  }

  __device__ void copy_by_tma(int column, const RowSlice& x, const float* values, int value_count) {
#if __CUDA_ARCH__ >= 900
    ptx::Barrier& filled = ring_.header().filled;
    if (lane() == 0) filled.arrive_expecting(kStageColumns * x.size + value_count * sizeof(float));
    if (lane() == 0 && value_count > 0) filled.tma_copy(ring_.values(), values, value_count * sizeof(float));
    __syncwarp();
    filled.tma_copy(ring_.row(lane()), x.first + int64_t{column} * x.stride, x.size);
#else
    __trap();
#endif
  }

  __device__ void copy_rows_by_packs(int column, const RowSlice& x) {
    if (x.size <= 4 * kPackBytes) return copy_rows_by_packs<4>(column, x);
    if (x.size <= 8 * kPackBytes) return copy_rows_by_packs<8>(column, x);
    x.size <= 16 * kPackBytes ? copy_rows_by_packs<16>(column, x) : copy_rows_by_packs<32>(column, x);
  }

  // Neighbouring lanes take neighbouring packs of a row, and the warp takes as many rows at once as fit. One warp feeds
  // four, so no copy may wait for its own shuffle.
  template <int kPacks>
  __device__ void copy_rows_by_packs(int column, const RowSlice& x) {
    constexpr int kRowsAtOnce = kWarpLanes / kPacks, kAtOnce = lesser(kPacks, 16);
    const int offset = lane() % kPacks * kPackBytes, first_row = lane() / kPacks;
#pragma unroll 1
    for (int first = first_row; first < kStageColumns; first += kAtOnce * kRowsAtOnce) {
      int sources[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) sources[i] = __shfl_sync(kWholeWarp, column, first + i * kRowsAtOnce);
      if (offset < x.size) {
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i)
          ptx::copy_async<kPackBytes>(ring_.row(first + i * kRowsAtOnce) + offset,
                                      x.first + offset + int64_t{sources[i]} * x.stride);
      }
      __syncwarp();
    }
  }

  const TileView& tiles_;
  Ring ring_;
  bool tma_;
};

}  // namespace gcnrt
