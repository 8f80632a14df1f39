// The one main loop of every GEMM: a persistent block of one loading and two multiplying warpgroups.
// An Engine gives the instructions, wgmma or mma.sync, whose fragments are laid out alike.
#pragma once

#include <atomic>

#include "common/launch.cuh"
#include "kernels/gemm/epilogue.cuh"
#include "kernels/gemm/loaders.cuh"

namespace gcnrt::dense {

inline constexpr int kBlockThreads = 3 * kGroupThreads;

// One lane may free a stage for its whole warp, but racecheck follows a cp.async back only to the lanes that arrived.
template <class Engine>
inline constexpr int kLanesPerArrival = Engine::kPortable ? 1 : kWarpLanes;

// A thread's rows and its group's first column within a tile.
struct Seat {
  Row rows[2];
  int column;
};

// One warpgroup's 64 x kWidth part of a tile. Returns false if its sums need repair.
template <class F, class Engine, bool kAffine, int kWidth>
__device__ __forceinline__ bool multiply_tile(const Job& job, const Tile& tile, const Seat& seat, const Share& share,
                                              Cursor& stage) {
  // The tensor cores truncate, which would bias a long float32 sum: each step is summed apart, and added with rounding.
  constexpr bool kApart = F::kTerms > 1;
  float sums[kWidth / 2] = {}, of_step[kWidth / 2] = {};
#pragma unroll 1
  for (int step = tile.first_step; step < tile.last_step; ++step, stage.advance()) {
    stage.await_landed();
    Fragments<F> left;
    read_fragments(left, job, stage.left(), seat.rows);
    if (job.gemm.layout == Layout::kDeep) stage.await_packed();
    Engine::template multiply<F, kWidth, !kApart>(kApart ? of_step : sums, left,
                                                  stage.packed_right() + seat.column * Packed<F>::kColumnBytes);
    __syncwarp();
    if (threadIdx.x % kLanesPerArrival<Engine> == 0) stage.barriers().free.arrive();
    if constexpr (kApart) {
#pragma unroll
      for (int index = 0; index < kWidth / 2; ++index) sums[index] += of_step[index];
    }
  }
  store<F, kWidth, kAffine>(job, share, sums, stage.turning_rows());
  return !kApart || are_finite(sums);
}

template <class F, class Engine, bool kAffine, int kWidth = widest_group(F::kForm, Engine::kPortable)>
__device__ __forceinline__ bool multiply_tile_of_any_width(const Job& job, const Tile& tile, const Seat& seat,
                                                           const Share& share, Cursor& stage) {
  if constexpr (kWidth > narrowest_group(F::kForm)) {
    if (group_width(tile.shape) < kWidth)
      return multiply_tile_of_any_width<F, Engine, kAffine, kWidth / 2>(job, tile, seat, share, stage);
  }
  return multiply_tile<F, Engine, kAffine, kWidth>(job, tile, seat, share, stage);
}

template <class F, class Engine, bool kAffine>
__device__ __forceinline__ void multiply_tiles(const Job& job, Cursor stage, int group) {
  const int warp = threadIdx.x % kGroupThreads / kWarpLanes, lane = threadIdx.x % kWarpLanes;
  for_each_own_tile(job.schedule, [&](const Tile& tile) {
    const bool stacked = tile.shape.rows == kMostTileRows;
    const int position = (stacked ? group * kGroupRows : 0) + 16 * warp + lane / 4;
    const Seat seat{{row_at<F>(job, tile.shape, position), row_at<F>(job, tile.shape, position + 8)},
                    stacked ? 0 : group * group_width(tile.shape)};
    const Share share{{tile.row + seat.rows[0].index, tile.row + seat.rows[1].index},
                      tile.column + seat.column + lane % 4 * kPackElements<F>,
                      tile.slice};
    if (!multiply_tile_of_any_width<F, Engine, kAffine>(job, tile, seat, share, stage))
      repair<kAffine>(job, tile, share);
    __syncwarp();
  });
}

template <class F, class Engine, bool kAffine>
__global__ void __maxnreg__(Engine::kRegisters)
    main_loop(const __grid_constant__ Job job, const __grid_constant__ typename Engine::Copier copier) {
  extern __shared__ __align__(kCoreBytes) std::byte shared[];
  copier.prepare(job);
  if (threadIdx.x < kMostStages) {
    StageBarriers& barriers = reinterpret_cast<StageBarriers*>(shared)[threadIdx.x];
    barriers.landed.init(Engine::Copier::kArrivals);
    barriers.packed.init(kGroupThreads);
    barriers.free.init(2 * kGroupThreads / kLanesPerArrival<Engine>);
    ptx::publish_barriers();
  }
  __syncthreads();

  // Without the shuffle, the compiler works this address out again at each use, from a slow special register.
  const uint32_t ring = __shfl_sync(kWholeWarp, ptx::shared_address(shared), 0);
  const Cursor stage(static_cast<std::byte*>(__cvta_shared_to_generic(ring)), job.stages);
  const int group = __shfl_sync(kWholeWarp, threadIdx.x / kGroupThreads, 0);  // The compiler then knows it is uniform.
  if (group == 0) {
    Engine::become_loader();
    if (job.gemm.layout == Layout::kDeep) {
      load_deep<F>(job, copier, stage);
    } else {
      load_tall<F>(job, copier, stage);
    }
    copier.finish();
  } else {
    Engine::become_multiplier();
    multiply_tiles<F, Engine, kAffine>(job, stage, group - 1);
  }
}

// Sets a kernel's attribute, once for each device.
template <auto kKernel>
void set_once(const Context& context, cudaFuncAttribute attribute, int value) {
  static std::atomic<uint64_t> prepared_devices = 0;
  const uint64_t bit = context.device < 64 ? uint64_t{1} << context.device : 0;
  if (prepared_devices & bit) return;
  check(cudaFuncSetAttribute(kKernel, attribute, value));
  prepared_devices |= bit;
}

template <auto kKernel, class Copier>
void launch_main_loop(const Context& context, const Job& job) {
  set_once<kKernel>(context, cudaFuncAttributeMaxDynamicSharedMemorySize,
                    shared_limit(gpu::describe(context.device).capability));
  launch(context, kKernel, {job.schedule.blocks, kBlockThreads, 1, size_t(job.stages.shared_bytes())}, job,
         Copier(job));
}

template <class Engine>
void run_main_loop(const Context& context, const Job& job) {
  using Copier = typename Engine::Copier;
  with_form(job.gemm.form, [&]<class F>(F) {
    // Under split-K the epilogue is a later kernel's.
    if (job.partial || job.gemm.epilogue.is_affine())
      return launch_main_loop<main_loop<F, Engine, true>, Copier>(context, job);
    launch_main_loop<main_loop<F, Engine, false>, Copier>(context, job);
  });
}

}  // namespace gcnrt::dense
