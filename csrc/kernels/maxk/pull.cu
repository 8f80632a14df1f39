// The gradient without atomics: a warp takes a neighbour group of one source, and 32 of its kept columns.
#include "common/row_sum.cuh"
#include "kernels/maxk/aggregation.h"
#include "kernels/maxk/warp.cuh"
#include "kernels/sag/split_rows.cuh"

namespace gcnrt::maxk {
namespace {

constexpr int kInFlight = 4;

// A lane gathers one column. With fewer than 32 columns, sub-warps of 2^lane_bits lanes take the edges in turn.
template <class T, class Index>
__global__ void sspmm_pull(Job job, Kept<T, Index> kept, const Group* groups, int64_t count, int lane_bits,
                           SplitRowReduction reduction) {
  using W = Wide<T>;
  await_previous_kernel();
  if (warp_index() >= count) return;
  const Group group = groups[warp_index()];
  if (group.row == Group::kNone) return;
  const SparseRows& matrix = job.matrix;
  const int subwarp = lane_index() >> lane_bits, subwarps = kWarpLanes >> lane_bits;
  const int within_row = blockIdx.y * kWarpLanes + lane_index() - (subwarp << lane_bits);
  const int64_t entry = int64_t{group.row} * kept.k + min(within_row, kept.k - 1);
  const T* const column = static_cast<const T*>(job.dense) + kept.column(entry);
  const W scale = factor<W>(job.row_scale, group.row);
  const auto loop_term = [&] {
    const W loop = factor<W>(job.self_weight, group.row);
    const W own = widen(column[int64_t{group.row} * kept.width]);
    return loop == 0 ? 0 : loop * own;
  };
  const bool has_loop = job.self_weight && subwarp == 0 && group.end == matrix.indptr[group.row + 1];
  const bool loop_leads = group.end - group.begin <= kMostTermsAfterLoop * subwarps;
  W sum = has_loop && loop_leads ? loop_term() : 0;
#pragma unroll 1
  for (int first = group.begin + subwarp; first < group.end; first += subwarps * kInFlight) {
    int neighbours[kInFlight];
    W weights[kInFlight];
    T gradients[kInFlight];
    load_edges(matrix, first, subwarps, group.end, neighbours, weights);
#pragma unroll
    for (int u = 0; u < kInFlight; ++u) gradients[u] = column[int64_t{neighbours[u]} * kept.width];
#pragma unroll
    for (int u = 0; u < kInFlight; ++u) sum += first + u * subwarps < group.end ? weights[u] * widen(gradients[u]) : 0;
  }
  if (has_loop && !loop_leads) sum += loop_term();
  for (int distance = 1 << lane_bits; distance < kWarpLanes; distance *= 2)
    sum += __shfl_xor_sync(kWholeWarp, sum, distance);
  finish_row<W>(
      reduction, matrix.indptr, group, [&](int) { return sum; },
      [&](int, W total) {
        if (within_row < kept.k) kept.values[entry] = narrow<T>(total * scale);
      });
}

}  // namespace

void pull_cuda(const Context& context, const Job& job, const Groups& groups, const FormSettings& settings) {
  with_kept(job.sparse, [&]<class T, class Index>(const Kept<T, Index>& kept) {
    const int lane_bits = ceil_log2(lesser(kept.k, kWarpLanes));
    Grid grid = grid_of_warps(groups.list.size(), settings.threads_per_block);
    grid.tiles = ceil_div(kept.k, kWarpLanes);
    with_reduction<Wide<T>>(context, groups, grid.tiles, 1 << lane_bits, [&](const auto& reduction) {
      launch(context, sspmm_pull<T, Index>, grid, job, kept, groups.list.data(), groups.list.size(), lane_bits,
             reduction);
    });
  });
}

}  // namespace gcnrt::maxk
