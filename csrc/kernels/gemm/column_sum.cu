#include <algorithm>

#include "common/arrival.cuh"
#include "common/epilogue.h"
#include "common/launch.cuh"
#include "kernels/gemm/column_sum.h"

namespace gcnrt {
namespace {

constexpr int kThreads = 1024, kInFlight = 4;

// A block covers `lanes` packs of columns and `depth` rows at once.
struct Layout {
  int width, lanes, depth;

  __device__ int lane() const { return threadIdx.x % lanes; }
  __device__ int level() const { return threadIdx.x / lanes; }
};

// Replaces packs of grad_y, which lie `step` elements apart, by those of the pass's result, and writes them. Packs
// past the end are zeros, and stay so.
template <int kPack>
__device__ void run_pass(const GradientPass& pass, Pack<float, kPack> (&packs)[kInFlight], int64_t first, int64_t step,
                         int64_t count) {
  const FinishBackward<float> backward{pass.epilogue, pass.y};
#pragma unroll
  for (int u = 0; u < kInFlight; ++u) {
    float gradients[kPack];
#pragma unroll
    for (int i = 0; i < kPack; ++i) gradients[i] = packs[u][i];
    backward(gradients, backward.load<kPack>(first + u * step < count ? first + u * step : first));
    packs[u] = Pack<float, kPack>::of(gradients);
  }
#pragma unroll
  for (int u = 0; u < kInFlight; ++u) {
    if (first + u * step < count) packs[u].store(static_cast<float*>(pass.gradient) + first + u * step);
  }
}

// Adds rows first, first + step, ... for each of the block's levels, and then the levels. Level 0 writes the total.
template <int kPack, bool kWithPass>
__device__ void sum_rows(const Layout& layout, const float* matrix, const GradientPass& pass, int64_t first,
                         int64_t step, int64_t rows, float* total) {
  using Values = Pack<float, kPack>;
  __shared__ float levels[kPack][kThreads];
  const int column = (blockIdx.y * layout.lanes + layout.lane()) * kPack;
  const bool active = column < layout.width && layout.level() < layout.depth;
  float sums[kPack] = {};
  for (int64_t row = first + layout.level(); active && row < rows; row += kInFlight * step) {
    Values values[kInFlight];
#pragma unroll
    for (int u = 0; u < kInFlight; ++u) {
      const int64_t at = row + u * step;
      values[u] = at < rows ? Values::load_shared_by_blocks(matrix + at * layout.width + column) : Values{};
    }
    if constexpr (kWithPass)
      run_pass(pass, values, row * layout.width + column, step * layout.width, rows * layout.width);
#pragma unroll
    for (int i = 0; i < kPack; ++i) sums[i] += (values[0][i] + values[1][i]) + (values[2][i] + values[3][i]);
  }
  for (int half = 1 << ceil_log2(layout.depth) >> 1; half > 0; half /= 2) {
    if (layout.level() >= half && layout.level() < 2 * half) {
#pragma unroll
      for (int i = 0; i < kPack; ++i) levels[i][threadIdx.x] = sums[i];
    }
    __syncthreads();
    if (layout.level() < half && layout.level() + half < layout.depth) {
#pragma unroll
      for (int i = 0; i < kPack; ++i) sums[i] += levels[i][threadIdx.x + half * layout.lanes];
    }
  }
  if (active && layout.level() == 0) Values::of(sums).store(total + column);
}

// The last block to finish adds up the blocks' sums.
template <int kPack, bool kWithPass>
__global__ void __launch_bounds__(kThreads)
    column_sums(Layout layout, const float* matrix, int64_t rows, float* partials, unsigned* counters, float* sums,
                GradientPass pass) {
  await_previous_kernel();
  sum_rows<kPack, kWithPass>(layout, matrix, pass, blockIdx.x * layout.depth, gridDim.x * layout.depth, rows,
                             gridDim.x == 1 ? sums : partials + int64_t{blockIdx.x} * layout.width);
  if (gridDim.x == 1) return;
  __syncthreads();
  if (__syncthreads_or(threadIdx.x == 0 && is_last_to_arrive(counters + blockIdx.y, gridDim.x))) {
    acquire_others_writes();
    sum_rows<kPack, false>(layout, partials, pass, 0, layout.depth, gridDim.x, sums);
  }
}

}  // namespace

void column_sum_cuda(const Context& context, const float* matrix, int64_t rows, int width, const GradientPass* first,
                     float* sums) {
  constexpr int kLeastPasses = 2, kBlocksPerProcessor = 2;
  const int pack = width % 4 == 0 ? 4 : 1, lanes = std::min(width / pack, 2 * kWarpLanes);
  const Layout layout{width, lanes, kThreads / lanes};
  const int64_t tiles = ceil_div(width, lanes * pack);
  const int64_t most_blocks = ceil_div(kBlocksPerProcessor * gpu::describe(context.device).processors, tiles);
  const int64_t blocks = std::clamp<int64_t>(rows / (layout.depth * kInFlight * kLeastPasses), 1, most_blocks);
  const Buffer<float> partials(context, blocks == 1 ? 0 : blocks * width);
  unsigned* const counters = blocks == 1 ? nullptr : gpu::zeroed_counters(context, tiles);
  const auto kernel = first ? (pack == 4 ? column_sums<4, true> : column_sums<1, true>)
                            : (pack == 4 ? column_sums<4, false> : column_sums<1, false>);
  launch(context, kernel, {blocks, kThreads, tiles}, layout, matrix, rows, partials.data(), counters, sums,
         first ? *first : GradientPass{});
}

}  // namespace gcnrt
