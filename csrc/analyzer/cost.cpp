#include "analyzer/cost.h"

#include <algorithm>
#include <cmath>

#include "analyzer/shapes.h"
#include "analyzer/workload.h"

namespace gcnrt {

double estimate_us(const Problem& problem, const Settings& s) {
  const GraphStats& g = problem.graph;
  const double row = problem.request.width * element_bytes(problem.request.dtype);
  if (!problem.device.is_gpu) {
    const double base = 1 + (g.edges + 2.0 * g.rows) * (row + 32) / 30e3;
    return base * (s.kernel == Kernel::kSpmm ? 1 + 8.0 * g.degrees.largest / (g.edges + 1e5) : s.kernel == Kernel::kSag ? 1.05 : 3);
  }
  const double bytes = (g.edges * row / 7e6 + 2 * g.rows * row / 3e6);
  if (s.kernel == Kernel::kCusparse) return 9 + 1.8 * bytes;
  if (s.kernel == Kernel::kSagPush) return 6 + 3 * bytes;
  if (s.kernel == Kernel::kSpmmTc) {
    const TileCounts c = tile_counts(g.locality(s.by_community).census, s);
    return 8 + (c.columns * 1.3 + g.edges - c.edges) * row / 7e6 + 3 * g.rows * row / 3e6;
  }
  const int per_warp = 32 / (s.crew.lanes * s.crew.teams);
  const GroupWork w = group_work(g.degrees, s.kernel == Kernel::kSag ? s.group_size : INT32_MAX, s.crew.teams * s.crew.in_flight, per_warp);
  const double tiles = ceil_div(problem.request.width, s.crew.lanes * columns_per_lane(s.crew, problem.request.dtype));
  const double passes = s.by_length ? w.passes : w.slowest_passes;
  return (s.kernel == Kernel::kSag ? 3 : 2) + 0.3 * w.longest + bytes * (s.by_community ? 0.8 : 1) +
         tiles * (passes + 2 * w.groups + 3 * w.split_groups) / per_warp * 0.4 / 6000;
}

double preparation_us(const Problem& problem, const Settings& s) {
  if (s.kernel == Kernel::kSagPush) return 0;
  return 12 + (s.kernel == Kernel::kSag ? 20 : 0) + (problem.graph.sorted ? 0 : 30 + problem.graph.edges * (problem.device.is_gpu ? 6e-5 : 1e-2));
}

double tuning_us(const Problem&, double aggregation_us) { return 5000 + 60 * aggregation_us; }

}  // namespace gcnrt
