#include "common/launch.cuh"
#include "common/pack.cuh"
#include "kernels/edge/edge_dot.h"

namespace gcnrt {
namespace {

// A sub-warp of lanes takes one edge, so hubs need no care. Visits grouped by target find that row in L1.
template <class T, int kPack, bool kTied>
__global__ void edge_dots(EdgeDot dot, int lane_bits) {
  using W = Wide<T>;
  await_previous_kernel();
  const int lanes = 1 << lane_bits, lane = threadIdx.x & (lanes - 1);
  const int64_t visit = thread_index() >> lane_bits;
  const bool active = visit < dot.edges.count;
  const int edge = !active ? 0 : dot.visits ? dot.visits[visit] : visit;
  const int source = dot.edges.sources[edge], target = dot.edges.targets[edge];
  const auto load = [&](const void* matrix, int row, int column) {
    return Pack<T, kPack>::load(static_cast<const T*>(matrix) + int64_t{row} * dot.width + column);
  };

  W sum = 0;
  if (active && source >= 0) {
    const W weight = kTied && dot.ties.weights ? static_cast<const W*>(dot.ties.weights)[edge] : 1;
#pragma unroll 4
    for (int column = lane * kPack; column < dot.width; column += lanes * kPack) {
      const auto left = load(dot.at_sources, source, column), right = load(dot.at_targets, target, column);
      const auto inputs = kTied ? load(dot.ties.inputs, source, column) : left;
      const auto extremes = kTied ? load(dot.ties.extremes, target, column) : right;
#pragma unroll
      for (int i = 0; i < kPack; ++i) {
        if (!kTied || attains(weight, inputs[i], extremes[i])) sum += left.wide(i) * right.wide(i);
      }
    }
    if (dot.target_scale) sum *= static_cast<const W*>(dot.target_scale)[target];
  }
  for (int distance = 1; distance < lanes; distance *= 2) sum += __shfl_xor_sync(kWholeWarp, sum, distance);
  if (active && lane == 0) static_cast<W*>(dot.result)[edge] = sum;
}

template <class T, int kPack>
void launch_dots(const Context& context, const EdgeDot& dot) {
  constexpr int kThreads = 256, kLoadsPerLane = 2;
  const int lane_bits = ceil_log2(lesser(ceil_div(dot.width, kPack * kLoadsPerLane), kWarpLanes));
  const Grid grid{ceil_div(int64_t{dot.edges.count} << lane_bits, kThreads), kThreads};
  launch(context, dot.ties.inputs ? edge_dots<T, kPack, true> : edge_dots<T, kPack, false>, grid, dot, lane_bits);
}

}  // namespace

void edge_dot_cuda(const Context& context, const EdgeDot& dot) {
  uintptr_t misalignment = dot.width * element_bytes(dot.dtype);
  for (const void* matrix : {dot.at_sources, dot.at_targets, dot.ties.inputs, dot.ties.extremes}) {
    misalignment |= reinterpret_cast<uintptr_t>(matrix);
  }
  with_scalar(dot.dtype, [&]<class T>(T) {
    misalignment % kPackBytes ? launch_dots<T, 1>(context, dot) : launch_dots<T, kPackBytes / sizeof(T)>(context, dot);
  });
}

}  // namespace gcnrt
