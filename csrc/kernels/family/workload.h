// What a graph's histograms imply for a kernel.
#pragma once

#include "common/device.h"
#include "graph/stats.h"
#include "kernels/sag/groups.h"

namespace gcnrt {

// No fewer than build_groups makes.
GroupCounts group_bounds(const GraphStats& graph, int group_size);

// The share of edges whose ends are visited more than about `rows` apart.
double share_beyond(const Locality& locality, double rows);

// The share of edges whose neighbour's `bytes` come from memory, given half of the last level of cache.
double far_share(const GraphStats& graph, const Device& device, bool by_community, double bytes);

// Whether nearly every edge stays within a few hundred rows, as in a batch of small graphs.
bool is_local(const GraphStats& graph);

struct GroupWork {
  double groups = 0, split_groups = 0;
  double passes = 0;        // Of the inner loop, summed over the groups.
  double warp_passes = 0;   // The same, if each group waits for the slowest in its warp...
  double block_passes = 0;  // ...or in its block.
  double longest = 0;       // The passes of the longest group.
};

// For row groups that take `batch` edges a pass, `per_warp` of them side by side.
GroupWork group_work(const Degrees& degrees, int64_t group_size, int batch, int per_warp, int warps_per_block);

}  // namespace gcnrt
