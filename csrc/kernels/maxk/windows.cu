// The gradient by outer products over a window of rows. L2's rate of atomic additions limits sspmm_push. Here a
// source's edges into the window are adjacent, so they are summed in registers and added once.
#include "kernels/maxk/outer_product.cuh"

namespace gcnrt::maxk {
namespace {

constexpr int kBatch = Windows::kBatch;

// One sub-warp takes the edges from `begin` to `end`, in batches that start at multiples of kBatch. The other edges of
// a batch add zeros to their own sources.
template <class W, class Index, int kPerLane>
__device__ void push_runs(const Sampler<W, Index, kPerLane>& sampler, const WindowView& windows, const W* values,
                          SharedRow<W> rows, int begin, int end) {
  const W* const factors = values ? values : static_cast<const W*>(windows.source_scale);
  int source = windows.sources[begin];
  W totals[kPerLane] = {};
#pragma unroll 1
  for (int first = begin / kBatch * kBatch; first < end; first += kBatch) {
    const auto sources = Pack<int, kBatch>::load(windows.sources + first);
    const auto places = Columns<uint8_t, kBatch>::load(windows.places + first);
    const unsigned mine = ~0u << max(begin - first, 0) & ~(~0u << min(end - first, kBatch));
    Columns<Index, kPerLane> columns[kBatch];
    W weights[kBatch];
#pragma unroll
    for (int u = 0; u < kBatch; ++u) columns[u] = sampler.columns(sources[u]);
#pragma unroll
    for (int u = 0; u < kBatch; ++u) weights[u] = factors ? factors[values ? min(first + u, end - 1) : sources[u]] : 1;
#pragma unroll
    for (int u = 0; u < kBatch; ++u) {
      if (sources[u] != source) {
        sampler.push(source, totals);
#pragma unroll
        for (int i = 0; i < kPerLane; ++i) totals[i] = 0;
      }
      source = sources[u];
      sampler.add_sample_if(mine >> u & 1, rows + places[u] * sampler.width, columns[u], weights[u], totals);
    }
  }
  sampler.push(source, totals);
}

// A block takes a piece of one window's edges, and each of its sub-warps an equal stretch of that.
template <class T, class Sampler>
__global__ void __launch_bounds__(1024) sspmm_windows(Job job, Sampler of_all_lanes, WindowView windows) {
  using W = Wide<T>;
  await_previous_kernel();
  const Group piece = windows.pieces[blockIdx.x];
  const int first_visit = piece.row * windows.rows, row_count = min(windows.rows, windows.targets - first_visit);
  const auto target_at = [&](int place) {
    return windows.order ? windows.order[first_visit + place] : first_visit + place;
  };
#pragma unroll 1
  for (int place = threadIdx.x / kWarpLanes; place < row_count; place += blockDim.x / kWarpLanes)
    prefetch_row<T>(job, target_at(place), shared_memory<W>() + place * of_all_lanes.width);
  __syncthreads();
  const Sampler sampler = of_all_lanes.of_this_lane();
  if (!sampler.indices) return;
  const auto rows = SharedRow<W>::at(shared_memory<W>());
  const int subwarp = threadIdx.x >> sampler.lane_bits, subwarps = blockDim.x >> sampler.lane_bits;
  const int base = piece.begin / kBatch * kBatch, stretch = round_up(ceil_div(piece.end - base, subwarps), kBatch);
  const int begin = max(base + subwarp * stretch, piece.begin), end = min(base + (subwarp + 1) * stretch, piece.end);
  if (begin < end) push_runs(sampler, windows, static_cast<const W*>(job.matrix.values), rows, begin, end);
  if (!job.self_weight || piece.begin != windows.starts[piece.row]) return;
#pragma unroll 1
  for (int place = subwarp; place < row_count; place += subwarps) {
    const int target = target_at(place);
    const W loop = factor<W>(job.self_weight, target);
    if (loop != 0) sampler.push_sample(target, rows + place * sampler.width, sampler.columns(target), loop);
  }
}

}  // namespace

void windows_cuda(const Context& context, const Job& job, const WindowView& windows, const FormSettings& settings,
                  void* sums) {
  with_sampler(job.sparse, settings, sums, [&]<class T, class Sampler>(T, const Sampler& sampler, int tiles) {
    const Grid grid{windows.piece_count, settings.threads_per_block, tiles,
                    windows.rows * sampler.width * sizeof(Wide<T>)};
    allow_shared_memory(context, sspmm_windows<T, Sampler>, grid);
    launch(context, sspmm_windows<T, Sampler>, grid, job, sampler, windows);
  });
}

}  // namespace gcnrt::maxk
