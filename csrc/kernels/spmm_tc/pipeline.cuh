// The ring of stages in shared memory, and the producer warp that fills it.
#pragma once

#include "common/launch.cuh"
#include "common/ptx.cuh"
#include "kernels/spmm_tc/spmm_tc.h"

namespace gcnrt {

inline constexpr int kRingStages = 4;

// One stage in shared memory. The 32 rows of x follow it.
struct alignas(16) StageHeader {
  uint64_t bits[kWarpLanes];
  union {
    float column_scale[kStageColumns];
    int value_offsets[kWarpLanes];
  };
  ptx::Barrier filled, drained;
};

// One warp's place in the ring.
class Ring {
 public:
  // The padding puts successive rows in different banks.
  GCNRT_HD static constexpr int row_pitch(int tile_bytes) { return tile_bytes + kPackBytes; }
  GCNRT_HD static constexpr int stage_bytes(int tile_bytes) {
    return sizeof(StageHeader) + kStageColumns * row_pitch(tile_bytes);
  }

  __device__ Ring(char* memory, int tile_bytes) : memory_(memory), tile_bytes_(tile_bytes) {}

  __device__ StageHeader& header() const {
    return *reinterpret_cast<StageHeader*>(memory_ + index_ * stage_bytes(tile_bytes_));
  }
  __device__ char* row(int column) const {
    return reinterpret_cast<char*>(&header() + 1) + column * row_pitch(tile_bytes_);
  }
  __device__ int tile_bytes() const { return tile_bytes_; }
  __device__ int parity() const { return parity_; }

  __device__ void advance() {
    if (++index_ == kRingStages) index_ = 0, parity_ ^= 1;
  }

 private:
  char* memory_;
  int tile_bytes_, index_ = 0, parity_ = 0;
};

// The part of each row of x that one pass over the stages reads.
struct RowSlice {
  const char* first;
  int64_t stride;  // In bytes, as is the size, which is a multiple of 16.
  int size;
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
        if (first + i < count) fill(now.stages[i], now.columns[i], x);
      }
    }
  }

 private:
  static constexpr int kBatch = 4;

  struct Batch {
    int stages[kBatch], columns[kBatch];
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
    for (int i = 0; i < kBatch; ++i) batch.columns[i] = tiles_.columns[entry(batch.stages[i])];
    return batch;
  }

  __device__ void fill(int stage, int column, const RowSlice& x) {
    StageHeader& header = ring_.header();
    header.drained.wait(ring_.parity() ^ 1);
    ptx::copy_async<8>(&header.bits[lane()], tiles_.bits + entry(stage));
    if (tiles_.values) ptx::copy_async<4>(&header.value_offsets[lane()], tiles_.value_offsets + entry(stage));
    if (tiles_.column_scale) ptx::copy_async<4>(&header.column_scale[lane()], tiles_.column_scale + column);
    tma_ ? copy_rows_by_tma(column, x) : copy_rows_by_packs(column, x);
    header.filled.arrive_after_copies();
    ring_.advance();
  }

  __device__ void copy_rows_by_tma(int column, const RowSlice& x) {
#if __CUDA_ARCH__ >= 900
    ptx::Barrier& filled = ring_.header().filled;
    if (lane() == 0) filled.arrive_expecting(kStageColumns * x.size);
    __syncwarp();
    filled.tma_copy(ring_.row(lane()), x.first + column * x.stride, x.size);
#else
    __trap();
#endif
  }

  // Neighbouring lanes take neighbouring packs of a row, and the warp takes as many rows at once as fit.
  __device__ void copy_rows_by_packs(int column, const RowSlice& x) {
    const int pack_bits = ceil_log2(x.size / kPackBytes), offset = (lane() & ((1 << pack_bits) - 1)) * kPackBytes;
#pragma unroll 4
    for (int pass = 0; pass < 1 << pack_bits; ++pass) {
      const int row = (pass * kWarpLanes + lane()) >> pack_bits, source = __shfl_sync(kWholeWarp, column, row);
      if (offset < x.size) ptx::copy_async<kPackBytes>(ring_.row(row) + offset, x.first + source * x.stride + offset);
    }
  }

  const TileView& tiles_;
  Ring ring_;
  bool tma_;
};

}  // namespace gcnrt
