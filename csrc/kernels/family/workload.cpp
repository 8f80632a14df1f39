#include "kernels/family/workload.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace gcnrt {

GroupCounts group_bounds(const GraphStats& graph, int group_size) {
  int64_t long_rows = 0, long_edges = 0;
  if (!graph.measured) {
    long_rows = std::min(graph.rows, graph.edges / group_size);
    long_edges = graph.edges;
  } else if (graph.degrees.largest > group_size) {
    for (int bin = bin_of(group_size + 1); bin < kBins; ++bin) {
      long_rows += graph.degrees.rows[bin];
      long_edges += graph.degrees.edges[bin];
    }
  }
  return {graph.rows + long_edges / group_size, long_rows + long_edges / group_size};
}

double share_beyond(const Locality& locality, double rows) {
  double beyond = 0, total = 0;
  for (int bin = 0; bin < kBins; ++bin) {
    const double count = locality.distances[bin], distance = 0.75 * bin_top(bin);
    if (count == 0) continue;
    total += count;
    beyond += count * distance / (distance + rows);
  }
  return total == 0 ? 0 : beyond / total;
}

double far_share(const GraphStats& graph, const Device& device, bool by_community, double bytes) {
  const double cached_rows = 0.5 * device.l2_bytes / bytes;
  if (graph.columns <= cached_rows) return 0;
  return share_beyond(graph.locality(by_community), cached_rows / 4) * (1 - cached_rows / graph.columns);
}

bool is_local(const GraphStats& graph) {
  constexpr double kNearRows = 1024, kMostFar = 0.15;
  return graph.rows == graph.columns && share_beyond(graph.natural, kNearRows) < kMostFar;
}

GroupWork group_work(const Degrees& degrees, int64_t group_size, int batch, int per_warp, int warps_per_block) {
  struct Kind {
    double passes, groups;
  };
  std::array<Kind, kBins> kinds;
  int count = 0;
  GroupWork work;
  for (int bin = 0; bin <= bin_of(degrees.largest); ++bin) {
    if (degrees.rows[bin] == 0) continue;
    // A bin's degrees are spread, so a ceiling adds a half on average unless the whole bin fits in one.
    const auto ceiling = [](double mean, double top, double unit) {
      return top <= unit ? 1.0 : std::max(std::ceil(top / 2 / unit + 1e-9), std::min(mean / unit + 0.5, top / unit));
    };
    const double degree = double(degrees.edges[bin]) / degrees.rows[bin],
                 parts = ceiling(degree, bin_top(bin), group_size);
    const double passes = bin == 0 ? 0 : ceiling(degree / parts, std::min(bin_top(bin), group_size), batch);
    kinds[count++] = {passes, degrees.rows[bin] * parts};
    work.groups += degrees.rows[bin] * parts;
    work.split_groups += parts > 1 ? degrees.rows[bin] * parts : 0;
    work.passes += degrees.rows[bin] * parts * passes;
  }
  work.longest = ceil_div(std::min(degrees.largest, group_size), batch);
  std::sort(kinds.begin(), kinds.begin() + count, [](Kind a, Kind b) { return a.passes < b.passes; });
  // The expected maximum of some draws, from the distribution function raised to that power.
  const auto slowest_of = [&](int draws) {
    double below = 0, all_below = 0, expected = 0;
    for (int i = 0; i < count; ++i) {
      double all_at_most = below += kinds[i].groups / work.groups;
      for (int drawn = 1; drawn < draws; drawn *= 2) all_at_most *= all_at_most;
      expected += kinds[i].passes * (all_at_most - std::exchange(all_below, all_at_most));
    }
    return work.groups * expected;
  };
  work.warp_passes = slowest_of(per_warp);
  work.block_passes = slowest_of(per_warp * warps_per_block);
  return work;
}

}  // namespace gcnrt
