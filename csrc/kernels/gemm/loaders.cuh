// The warpgroup that fills the ring. It runs ahead into the next tile while the others store theirs.
#pragma once

#include "common/launch.cuh"
#include "kernels/gemm/fragments.cuh"
#include "kernels/gemm/packed.cuh"
#include "kernels/gemm/ring.cuh"

namespace gcnrt::dense {

// For whole warps. Finding a tile takes a dozen divisions, as long as multiplying a small one, so each lane finds one.
template <class Visit>
__device__ __forceinline__ void for_each_own_tile(const Schedule& schedule, const Visit& visit) {
  const int items = schedule.items(), stride = gridDim.x;
  for (int item = blockIdx.x; item < items;) {
    const Tile found = schedule.tile(min(item + int(threadIdx.x % kWarpLanes) * stride, items - 1));
    await_previous_kernel();
#pragma unroll 1
    for (unsigned lane = 0; lane < kWarpLanes && item < items; ++lane, item += stride) {
      // Unlike a shuffle's, a reduction's result is known to be uniform, which keeps the loops in uniform registers.
      const auto of_lane = [&](int value) {
        return __reduce_max_sync(kWholeWarp, threadIdx.x % kWarpLanes == lane ? value : 0);
      };
      const Tile tile{of_lane(found.row),   of_lane(found.column),     schedule.shape_of(item),
                      of_lane(found.slice), of_lane(found.first_step), of_lane(found.last_step)};
      if (tile.first_step < tile.last_step) visit(tile);
    }
  }
}

template <class Copier>
__device__ bool this_warp_copies() {
  return __shfl_sync(kWholeWarp, threadIdx.x, 0) < Copier::kThreads;
}

template <class F, class Copier>
__device__ void load_tall(const Job& job, const Copier& copier, Cursor stage) {
  if (!this_warp_copies<Copier>()) return;
  // If whole tiles fill the ring, a stage always holds the same step, and keeps its right operand from lap to lap.
  const bool stages_keep_steps = job.schedule.slices == 1 && job.stages.count % job.schedule.steps == 0;
  int held_column = -1, held_width = 0, stages_to_fill = 0;
  for_each_own_tile(job.schedule, [&](const Tile& tile) {
    if (!stages_keep_steps || tile.column != held_column || tile.shape.columns > held_width) {
      held_column = tile.column, held_width = tile.shape.columns;
      stages_to_fill = stages_keep_steps ? job.stages.count : job.schedule.steps;
    }
    for (int step = tile.first_step; step < tile.last_step; ++step, stage.advance()) {
      stage.await_free();
      ptx::Barrier& landed = stage.barriers().landed;
      copier.copy_window(job, kLeft, {tile.row, step * step_depth(F::kForm)}, stage.left(), landed);
      if (stages_to_fill > 0) {
        --stages_to_fill;
        const int64_t column = int64_t{step} * job.packed_columns + tile.column;
        copier.copy(job.packed_right + column * Packed<F>::kColumnBytes, held_width * Packed<F>::kColumnBytes,
                    stage.packed_right(), landed);
      }
      copier.arrive(landed);
    }
  });
}

// Both operands are staged raw, and the right one is packed as late as keeps the multipliers busy: one step ahead of
// theirs. A deep GEMM has one level of tiles, so packing need not know which tile a step belongs to.
template <class F, class Copier>
__device__ void load_deep(const Job& job, const Copier& copier, Cursor stage) {
  const int columns = job.schedule.coarse.columns, log_columns = __ffs(columns) - 1;
  Cursor oldest = stage;
  const auto pack_oldest = [&] {
    oldest.await_landed();
#pragma unroll 2
    for (int item = threadIdx.x; item < columns * F::kChunks; item += kGroupThreads) {
      const int position = item & (columns - 1);
      const std::byte* start = oldest.raw_right() + Packed<F>::column_at(position) * element_bytes(F::kForm);
      Packed<F>::write(oldest.packed_right(), position, item >> log_columns,
                       AcrossLines<F>{start, job.delays[kRight], deep_pitch(F::kForm, columns)});
    }
    ptx::publish_stores();
    oldest.barriers().packed.arrive();
    oldest.advance();
  };

  const bool copies = this_warp_copies<Copier>();
  int unpacked = 0;
  for_each_own_tile(job.schedule, [&](const Tile& tile) {
    for (int step = tile.first_step; step < tile.last_step; ++step, stage.advance()) {
      if (copies) {
        stage.await_free();
        ptx::Barrier& landed = stage.barriers().landed;
        copier.copy_window(job, kRight, {step * step_depth(F::kForm), tile.column}, stage.raw_right(), landed);
        copier.copy_window(job, kLeft, {step * step_depth(F::kForm), tile.row}, stage.left(), landed);
        copier.arrive(landed);
      }
      if (unpacked < job.stages.count - 2) {
        ++unpacked;
      } else {
        pack_oldest();
      }
    }
  });
  for (; unpacked > 0; --unpacked) pack_oldest();
}

}  // namespace gcnrt::dense
