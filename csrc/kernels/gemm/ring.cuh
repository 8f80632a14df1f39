// The ring of stages in shared memory that passes steps from the loaders to the multipliers.
#pragma once

#include "common/ptx.cuh"
#include "kernels/gemm/tiling.h"

namespace gcnrt::dense {

struct StageBarriers {
  ptx::Barrier landed;  // The copies are in.
  ptx::Barrier packed;  // A deep GEMM's right operand has been packed.
  ptx::Barrier free;    // Every multiplier is done with it.
};

static_assert(kMostStages * sizeof(StageBarriers) <= kBarrierBytes);

// One role's place in the ring.
class Cursor {
 public:
  __device__ Cursor(std::byte* shared, const Stages& stages) : shared_(shared), stages_(stages) {}

  __device__ StageBarriers& barriers() const { return reinterpret_cast<StageBarriers*>(shared_)[stage_]; }
  __device__ std::byte* packed_right() const { return shared_ + kRingOffset + stage_ * stages_.bytes; }
  __device__ std::byte* left() const { return packed_right() + stages_.left_offset; }
  __device__ std::byte* raw_right() const { return packed_right() + stages_.raw_right_offset; }

  __device__ float* turning_rows() const {
    return reinterpret_cast<float*>(shared_ + kBarrierBytes +
                                    (threadIdx.x - kGroupThreads) / kWarpLanes * kTurningBytes);
  }

  __device__ void await_landed() const { barriers().landed.wait_or_trap(lap_); }
  __device__ void await_packed() const { barriers().packed.wait_or_trap(lap_); }
  // A new barrier counts the phase before its first as ended, so the first lap does not wait.
  __device__ void await_free() const { barriers().free.wait_or_trap(lap_ ^ 1); }

  __device__ void advance() {
    if (++stage_ == stages_.count) stage_ = 0, lap_ ^= 1;
  }

 private:
  std::byte* shared_;
  const Stages& stages_;
  int stage_ = 0, lap_ = 0;
};

}  // namespace gcnrt::dense
