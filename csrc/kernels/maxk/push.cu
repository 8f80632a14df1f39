// The gradient by outer products, as MaxK-GNN has it: a warp takes a neighbour group of one target.
#include "kernels/maxk/outer_product.cuh"

namespace gcnrt::maxk {
namespace {

constexpr int kInFlight = 4;

template <class T, class Sampler>
__global__ void __launch_bounds__(1024) sspmm_push(Job job, Sampler of_all_lanes, const Group* groups, int64_t count) {
  using W = Wide<T>;
  await_previous_kernel();
  if (warp_index() >= count) return;
  const Group group = groups[warp_index()];
  if (group.row == Group::kNone) return;
  const SparseRows& matrix = job.matrix;
  const bool has_loop = job.self_weight && (group.slot == Group::kNone || group.begin == matrix.indptr[group.row]);
  const W loop = has_loop ? factor<W>(job.self_weight, group.row) : 0;
  W* const prefetched = shared_memory<W>() + threadIdx.x / kWarpLanes * of_all_lanes.width;
  prefetch_row<T>(job, group.row, prefetched);
  __syncwarp();
  const Sampler sampler = of_all_lanes.of_this_lane();
  if (!sampler.indices) return;
  const auto row = SharedRow<W>::at(prefetched);
  const int subwarp = lane_index() >> sampler.lane_bits, subwarps = kWarpLanes >> sampler.lane_bits;
#pragma unroll 1
  for (int first = group.begin + subwarp; first < group.end; first += subwarps * kInFlight) {
    int sources[kInFlight];
    W weights[kInFlight];
    typename Sampler::Kept columns[kInFlight];
    load_edges(matrix, first, subwarps, group.end, sources, weights);
#pragma unroll
    for (int u = 0; u < kInFlight; ++u) columns[u] = sampler.columns(sources[u]);
#pragma unroll
    for (int u = 0; u < kInFlight; ++u) {
      if (first + u * subwarps < group.end) sampler.push_sample(sources[u], row, columns[u], weights[u]);
    }
  }
  if (subwarp == 0 && loop != 0) sampler.push_sample(group.row, row, sampler.columns(group.row), loop);
}

}  // namespace

void push_cuda(const Context& context, const Job& job, const Groups& groups, const FormSettings& settings, void* sums) {
  with_sampler(job.sparse, settings, sums, [&]<class T, class Sampler>(T, const Sampler& sampler, int tiles) {
    Grid grid = grid_of_warps(groups.list.size(), settings.threads_per_block, sampler.width * sizeof(Wide<T>));
    grid.tiles = tiles;
    allow_shared_memory(context, sspmm_push<T, Sampler>, grid);
    launch(context, sspmm_push<T, Sampler>, grid, job, sampler, groups.list.data(), groups.list.size());
  });
}

}  // namespace gcnrt::maxk
