// Brings the packed weights to shared memory, step by step and again for each tile. If all fit, they come once.
//
// The tiles take every register, so no warp is set aside to load: the last to leave a stage refills it.
#pragma once

#include "kernels/edge_network/steps.cuh"

namespace gcnrt::network {

inline constexpr int kRingOffset = 1024;  // The stages' barriers come first.

template <int kSteps, int kStepBytes, int kStages, int kWarps>
class Ring {
 public:
  // The whole block makes it together.
  __device__ Ring(uint8_t* shared, const uint8_t* packed, int tiles)
      : shared_(shared), packed_(packed), unrequested_(tiles * kSteps - kStages) {
    if (threadIdx.x < kStages) {
      Stage& stage = stage_at(threadIdx.x);
      stage.landed.init(kWithTma ? 1 : kWarpLanes), stage.free.init(kWarps * kArrivingLanes), stage.leavers = 0;
      ptx::publish_barriers();
    }
    __syncthreads();
    for (int stage = threadIdx.x / kWarpLanes; stage < kStages; stage += kWarps) request(stage, stage);
  }

  // The address of the next step's weights. It may be asked for before the last one's are released.
  __device__ __forceinline__ uint32_t await() {
    const Cursor at = kHoldsAll ? Cursor{awaited_++, 0} : head_.advance();
    stage_at(at.stage).landed.wait(at.parity);
    return ptx::shared_address(weights_at(at.stage));
  }

  __device__ __forceinline__ void release() {
    if constexpr (!kHoldsAll) {
      const Cursor at = tail_.advance();
      if (is_last_to_leave(stage_at(at.stage)) && unrequested_ > 0) {
        stage_at(at.stage).free.wait(at.parity);
        request(at.stage, (released_ + kStages) % kSteps);
      }
      --unrequested_, ++released_;
      __syncwarp();
    }
  }

  // This tells the compiler the number of each step.
  __device__ __forceinline__ void begin_tile() { awaited_ = released_ = 0, tail_ = head_; }

 private:
  static constexpr bool kHoldsAll = kStages == kSteps, kWithTma = GCNRT_WGMMA_ENGINE;
  // racecheck follows a cp.async back only to the lanes that arrived.
  static constexpr int kArrivingLanes = kWithTma ? 1 : kWarpLanes;

  struct Stage {
    ptx::Barrier landed, free;
    unsigned leavers;  // Modulo the warps.
  };
  static_assert(kStages * sizeof(Stage) <= kRingOffset);
  static_assert(kHoldsAll || kStages >= 2);

  struct Cursor {
    int stage = 0, parity = 0;

    // Returns where it was.
    __device__ Cursor advance() {
      const Cursor old = *this;
      if (++stage == kStages) stage = 0, parity ^= 1;
      return old;
    }
  };

  __device__ Stage& stage_at(int stage) const { return reinterpret_cast<Stage*>(shared_)[stage]; }
  __device__ uint8_t* weights_at(int stage) const { return shared_ + kRingOffset + stage * kStepBytes; }

  // With TMA, only the first lane learns of it.
  __device__ __forceinline__ bool is_last_to_leave(Stage& stage) {
    __syncwarp();
    if (this_lane() < kArrivingLanes) stage.free.arrive();
    const bool is_last = this_lane() == 0 && atomicInc(&stage.leavers, kWarps - 1) == kWarps - 1;
    return kWithTma ? is_last : __shfl_sync(kWholeWarp, int{is_last}, 0);
  }

  __device__ __forceinline__ void request(int stage, int step) {
    const uint8_t* const from = packed_ + step * kStepBytes;
#if GCNRT_WGMMA_ENGINE
    if (this_lane() != 0) return;
    stage_at(stage).landed.arrive_expecting(kStepBytes);
    stage_at(stage).landed.tma_copy(weights_at(stage), from, kStepBytes);
#else
#pragma unroll 1
    for (int at = this_lane() * kPackBytes; at < kStepBytes; at += kWarpLanes * kPackBytes)
      ptx::copy_async<kPackBytes>(weights_at(stage) + at, from + at);
    stage_at(stage).landed.arrive_after_copies();
#endif
  }

  uint8_t* shared_;
  const uint8_t* packed_;
  int unrequested_, awaited_ = 0, released_ = 0;
  Cursor head_, tail_;
};

}  // namespace gcnrt::network
