// What both outer products are made of: dense rows in shared memory, sampled at a source's kept columns.
#pragma once

#include "kernels/maxk/aggregation.h"
#include "kernels/maxk/warp.cuh"

namespace gcnrt::maxk {

// For a whole warp: copies a target's row, times its scale.
template <class T>
__device__ void prefetch_row(const Job& job, int target, Wide<T>* to) {
  constexpr int kInFlight = 8;
  const int width = job.sparse.width;
  const T* const from = static_cast<const T*>(job.dense) + int64_t{target} * width;
  const Wide<T> scale = factor<Wide<T>>(job.row_scale, target);
#pragma unroll 1
  for (int first = lane_index(); first < width; first += kInFlight * kWarpLanes) {
    const T* const mine = settled(from + first);
    const auto row = SharedRow<Wide<T>>::at(to + first);
    T values[kInFlight];
#pragma unroll
    for (int u = 0; u < kInFlight; ++u) values[u] = u * kWarpLanes < width - first ? mine[u * kWarpLanes] : T{};
#pragma unroll
    for (int u = 0; u < kInFlight; ++u) {
      if (u * kWarpLanes < width - first) (row + u * kWarpLanes).store(scale * widen(values[u]));
    }
  }
}

// One lane's kPerLane adjacent entries of every source. A sub-warp of 2^lane_bits lanes spans a tile of the entries.
template <class W, class Index, int kPerLane>
struct Sampler {
  using Kept = Columns<Index, kPerLane>;

  const Index* indices;
  W* sums;
  int k, width, lane_bits;

  // This lane's own, or one without arrays if the tile has nothing for it.
  __device__ Sampler of_this_lane() const {
    const int first = ((blockIdx.y << lane_bits) + (threadIdx.x & ((1 << lane_bits) - 1))) * kPerLane;
    return {first < k ? indices + first : nullptr, sums + first, k, width, lane_bits};
  }

  __device__ Kept columns(int source) const { return Kept::load(row_of(indices, source, k * sizeof(Index))); }

  __device__ void add_sample_if(bool wanted, SharedRow<W> row, Kept columns, W weight, W (&totals)[kPerLane]) const {
    W samples[kPerLane];
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) samples[i] = (row + min(columns[i], unsigned(width - 1))).load();
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) totals[i] = wanted ? totals[i] + weight * samples[i] : totals[i];
  }

  __device__ void push(int source, const W (&totals)[kPerLane]) const {
    W* const to = row_of(sums, source, k * sizeof(W));
#if __CUDA_ARCH__ >= 900
    if constexpr (kPerLane == 4) {
      asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to), "f"(totals[0]), "f"(totals[1]),
                   "f"(totals[2]), "f"(totals[3]));
    } else
#endif
    {
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) atomicAdd(to + i, totals[i]);
    }
  }

  // The whole of one edge.
  __device__ void push_sample(int source, SharedRow<W> row, Kept columns, W weight) const {
    W totals[kPerLane] = {};
    add_sample_if(true, row, columns, weight, totals);
    push(source, totals);
  }
};

// Calls launch(T{}, sampler, tiles).
template <class Launch>
void with_sampler(const Cbsr& sparse, const FormSettings& settings, void* sums, const Launch& launch) {
  with_kept(sparse, [&]<class T, class Index>(const Kept<T, Index>& kept) {
    const auto with = [&]<int kPerLane>(std::integral_constant<int, kPerLane>) {
      const int lane_bits = ceil_log2(lesser(kept.k / kPerLane, kWarpLanes));
      launch(
          T{},
          Sampler<Wide<T>, Index, kPerLane>{kept.indices, static_cast<Wide<T>*>(sums), kept.k, kept.width, lane_bits},
          ceil_div(kept.k, kPerLane << lane_bits));
    };
    if constexpr (sizeof(T) < 8) {
      if (settings.vector_atomics) return with(std::integral_constant<int, 4>{});
    }
    with(std::integral_constant<int, 1>{});
  });
}

}  // namespace gcnrt::maxk
