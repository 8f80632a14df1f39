// Shared memory, and the copies that run ahead of the products to fill it.
#pragma once

#include "kernels/mx/kernel/instructions.cuh"

namespace gcnrt::mx {

// A block keeps its columns, and takes every gridDim.x-th tile of rows. One ring of stages runs through all of its
// tiles, so the next tile is on its way during an epilogue.
template <Variant kVariant>
class Stages {
  static constexpr Tiling kTiling = kVariant.tiling;
  static constexpr int kChunks = kStepDepth / kPackBytes, kWarpBytes = kWarpRows * kStepDepth;

 public:
  // The result's columns that fill one lane's 16-byte store.
  static constexpr int kRun = kPackBytes / kVariant.formats.out.element_bytes();

  // The instructions deal a slab's positions to lanes in pairs. The rows of b are placed so that a lane's pairs are
  // runs of adjacent columns, which it can store as they are.
  __device__ static int column_at(int position) {
    const int lane = position / 2 % 4, own = position % kSlabColumns / 8 * 2 + position % 2;
    return blockIdx.y * kTiling.columns + position / kSlabColumns * kSlabColumns + (own / kRun * 4 + lane) * kRun +
           own % kRun;
  }

  __device__ static int first_row(int tile) { return tile * kVariant.rows() + threadIdx.x / kWarpLanes * kWarpRows; }

  const int tiles, steps;

  __device__ Stages(const Arguments& arguments, char* shared)
      : tiles(ceil_div(arguments.a.rows, kVariant.rows())),
        steps(ceil_div(arguments.a.columns, kStepDepth)),
        arguments_(arguments),
        shared_(shared),
        address_(ptx::shared_address(shared)) {}

  // Afterwards the terms, and b if it is resident, are ready once the block has passed a barrier.
  __device__ void start() {
    if (kTiling.resident) {
      for (int step = 0; step < steps; ++step) copy_b(step, step);
    }
    ptx::commit_copies();
#pragma unroll 1
    for (int stage = 0; stage < kTiling.stages - 1; ++stage) copy_next(stage);
    write_terms();
    ptx::wait_for_committed<kTiling.stages - 1>();
  }

  // Moves on to the next step, and refills the stage of the last.
  template <class Multiplier>
  __device__ void advance() {
    ptx::wait_for_committed<kTiling.stages - 2>();
    if (kTiling.resident) {
      __syncwarp();
    } else {
      Multiplier::publish();
      __syncthreads();
    }
    copy_next(stage_);
    stage_ = stage_ + 1 == kTiling.stages ? 0 : stage_ + 1;
  }

  __device__ Fragment a(int slice) const {
    const int lane = threadIdx.x % kWarpLanes;
    return load_fragment(ring(stage_) + swizzled(lane % kWarpRows, 2 * slice + lane / kWarpRows));
  }

  __device__ uint32_t b(int step, int slab) const {
    return address_ + slot_offset(slot_of(step)) + slab * kSlabColumns * kStepDepth;
  }

  // Of the group that holds a slice, by position.
  __device__ const float* b_scales(int step, int slice) const {
    return scales_in(slot_of(step)) + slice * kVariant.scales_per_step() / (kStepDepth / kSliceDepth) * kTiling.columns;
  }

  // For each pair of positions: their two scales, and then their two biases.
  __device__ const float4* terms() const { return reinterpret_cast<const float4*>(shared_ + kVariant.terms_offset()); }

 private:
  __device__ uint32_t ring(int stage) const {
    return address_ + (threadIdx.x / kWarpLanes * kTiling.stages + stage) * kWarpBytes;
  }
  __device__ int slot_of(int step) const { return kTiling.resident ? step : stage_; }
  __device__ static int slot_offset(int slot) { return kVariant.slots_offset() + slot * kVariant.slot_bytes(); }
  __device__ float* scales_in(int slot) const {
    return reinterpret_cast<float*>(shared_ + slot_offset(slot) + kTiling.columns * kStepDepth);
  }

  // What lies outside the matrix becomes zeros.
  __device__ static void copy(uint32_t to, const Matrix& matrix, int row, int depth) {
    const int bytes = row < matrix.rows ? max(0, min(matrix.columns - depth, kPackBytes)) : 0;
    const char* const from = bytes ? matrix.row(row) + depth : matrix.data;
    ptx::copy_async_or_zeros<false>(to, reinterpret_cast<uint64_t>(from), bytes);
  }

  __device__ void copy_next(int stage) {
    if (next_tile_ < tiles) {
      const int chunk = threadIdx.x % kChunks;
#pragma unroll
      for (int pass = 0; pass < kWarpRows * kChunks / kWarpLanes; ++pass) {
        const int row = (pass * kWarpLanes + threadIdx.x % kWarpLanes) / kChunks;
        copy(ring(stage) + swizzled(row, chunk), arguments_.a, first_row(next_tile_) + row,
             next_step_ * kStepDepth + chunk * kPackBytes);
      }
      if (!kTiling.resident) copy_b(next_step_, stage);
      if (++next_step_ == steps) next_step_ = 0, next_tile_ += gridDim.x;
    }
    ptx::commit_copies();  // Even if empty, since waiting counts groups.
  }

  __device__ void copy_b(int step, int slot) const {
    const Matrix& b = arguments_.b;
    const int chunk = threadIdx.x % kChunks;
#pragma unroll 2
    for (int position = threadIdx.x / kChunks; position < kTiling.columns; position += kVariant.threads() / kChunks) {
      copy(address_ + slot_offset(slot) + swizzled(position, chunk), b, column_at(position),
           step * kStepDepth + chunk * kPackBytes);
    }
    if constexpr (kVariant.scales_per_step() > 0) {
      for (int i = threadIdx.x; i < kVariant.scales_per_step() * kTiling.columns; i += kVariant.threads()) {
        const int depth = step * kStepDepth + i / kTiling.columns * kSliceDepth;
        scales_in(slot)[i] =
            scale_at(kVariant.formats.b, b, min(column_at(i % kTiling.columns), b.rows - 1), min(depth, b.columns - 1));
      }
    }
  }

  __device__ void write_terms() const {
    constexpr Format kFormat = kVariant.formats.b;
    const Matrix& b = arguments_.b;
    for (int position = threadIdx.x; position < kTiling.columns; position += kVariant.threads()) {
      const int column = column_at(position);
      float* const term = reinterpret_cast<float*>(shared_ + kVariant.terms_offset()) + position / 2 * 4 + position % 2;
      term[0] = kFormat.varies_along_rows() ? 1 : scale_at(kFormat, b, min(column, b.rows - 1), 0);
      term[2] = arguments_.bias && column < b.rows ? arguments_.bias[column] : 0;
    }
  }

  const Arguments& arguments_;
  char* const shared_;
  const uint32_t address_;
  int stage_ = kTiling.stages - 1;  // Of the step at hand.
  int next_tile_ = blockIdx.x, next_step_ = 0;
};

}  // namespace gcnrt::mx
