// What the GEMM's template is compiled for, and what it is called with. The host and NVRTC both read this.
#pragma once

#include "kernels/mx/format.h"

namespace gcnrt::mx {

inline constexpr int kWarpRows = 16;     // A warp owns these rows of a tile, across all its columns.
inline constexpr int kSlabColumns = 64;  // A tile is a few slabs wide.
inline constexpr int kStepDepth = 128;   // Of the inner dimension, in one stage of the pipeline.
inline constexpr int kSliceDepth = 32;   // The same, in one instruction.

enum class Instruction {
  kWarp,       // mma.sync. Unless both operands are int8, they are widened to float16 in registers.
  kWarpGroup,  // wgmma, on Hopper. Both operands are int8, or both are float8.
};

// out = a @ b.T + bias, for a [M, K] and b [N, K].
struct Formats {
  Format a, b, out;
};

// How a GEMM is done. This follows from the problem, and it alone decides the rounding.
struct Method {
  int promotion = 0;  // The depth after which sums are scaled and added to float32 totals; 0 for the epilogue alone.
  bool measured = false;  // The result's scales span tiles, so a first launch finds their peaks and writes nothing.
  bool ragged = false;    // The result's rows do not start on 16-byte boundaries.
};

// What tuning chooses.
struct Tiling {
  Instruction instruction = Instruction::kWarp;
  int columns = kSlabColumns;
  int warps = 4;
  int blocks = 1;  // On one multiprocessor.
  int stages = 2;
  bool resident = false;  // A block's columns of b stay in shared memory, and its warps never wait for each other.
};

struct Variant {
  Formats formats;
  Method method;
  Tiling tiling;

  GCNRT_HD constexpr int rows() const { return tiling.warps * kWarpRows; }
  GCNRT_HD constexpr int threads() const { return tiling.warps * kWarpLanes; }

  // Shared memory holds each warp's ring of a, the columns' terms for the epilogue, and then slots with a step of b and
  // its scales. Each part starts on a multiple of 1024 bytes, the period of the swizzle.
  GCNRT_HD constexpr int terms_offset() const { return rows() * kStepDepth * tiling.stages; }
  GCNRT_HD constexpr int slots_offset() const { return terms_offset() + round_up(8 * tiling.columns, 1024); }
  GCNRT_HD constexpr int scales_per_step() const {
    return formats.b.varies_along_rows() ? kStepDepth >> formats.b.column_shift() : 0;
  }
  GCNRT_HD constexpr int slot_bytes() const {
    return round_up(tiling.columns * (kStepDepth + 4 * scales_per_step()), 1024);
  }
  GCNRT_HD constexpr int64_t shared_bytes(int depth) const {
    return slots_offset() + int64_t{slot_bytes()} * (tiling.resident ? ceil_div(depth, kStepDepth) : tiling.stages);
  }
};

struct Arguments {
  Matrix a, b, out;
  const float* bias = nullptr;
  uint32_t* peaks = nullptr;  // If `measured`: one for each scale of the result, zero before the first launch.
  bool measuring = false;     // This is that launch.
};

}  // namespace gcnrt::mx
