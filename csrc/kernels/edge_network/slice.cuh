// A warp's 16 edges. A quad of lanes has two neighbouring ones.
//
// Their ids wait in shared memory. The compiler would spill them from registers, and fetch them from L2 for each use.
#pragma once

#include "kernels/edge_network/instructions.cuh"
#include "kernels/edge_network/job.h"

namespace gcnrt::network {

inline constexpr int kQuadLanes = 4;

__device__ inline int this_lane() { return threadIdx.x % kWarpLanes; }

// One for each of a lane's two edges.
template <class T>
using Pair = T[2];

// Rows to read are always in range: an edge that is not `wanted` reads the first.
struct alignas(8) QuadEdges {
  Pair<int> edge, source, target;
  Pair<int> next_edge, next_source, next_target;  // In the warp's next slice. The ends are still on their way.
  Pair<int> later_edge;                           // In the slice after that, and on its way too.
  Pair<bool> exists, wanted;                      // A graph built during a recording may have skipped an edge.
};

// To this slice, of which the warp takes every so-manyth. It starts from zeros, two slices before its first.
template <bool kHasGraph>
__device__ __forceinline__ void advance(QuadEdges& own, const SortedEdges& edges, int64_t slice, int stride) {
  const int e = threadIdx.x % kQuadLanes;
  const int64_t at = slice * kSliceRows + this_lane() / kQuadLanes * 2 + e, later = at + 2 * stride * kSliceRows;
  __syncwarp();
  if (e < 2) {
    ptx::wait_for_copies();
    const int source = own.next_source[e], target = own.next_target[e], next = own.later_edge[e];
    own.edge[e] = own.next_edge[e], own.next_edge[e] = next;
    own.source[e] = max(source, 0), own.target[e] = max(target, 0);
    own.exists[e] = at < edges.count, own.wanted[e] = at < edges.count && (source | target) >= 0;
    if constexpr (kHasGraph) {
      ptx::copy_async<sizeof(int)>(&own.next_source[e], edges.sources + next);
      ptx::copy_async<sizeof(int)>(&own.next_target[e], edges.targets + next);
    }
    if (later < edges.count && edges.order) {
      ptx::copy_async<sizeof(int)>(&own.later_edge[e], edges.order + later);
    } else {
      own.later_edge[e] = later < edges.count ? later : 0;
    }
  }
  __syncwarp();
}

struct Slice {
  const QuadEdges& ids;
  int number;
  float* stash;  // The lane's first four values in it. See gcnrt/ops/programs/networks/registers.py.
  Pair<int> type = {}, shared = {};

  __device__ bool has_skipped() const { return ids.exists[0] != ids.wanted[0] || ids.exists[1] != ids.wanted[1]; }

  __device__ void find_types(const EdgeTypes& types) {
#pragma unroll
    for (int e = 0; e < 2; ++e) type[e] = max(types.at({.wanted = true, .edge = ids.edge[e]}), 0);
  }
};

}  // namespace gcnrt::network
