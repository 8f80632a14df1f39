#include "analyzer/cost.h"

#include <algorithm>

#include "analyzer/gpu_cost.h"
#include "analyzer/workload.h"

namespace gcnrt {
namespace {

// Nanoseconds on one thread, from benchmarks/aggregate_cpu.py's graphs. Only their ratios decide anything.
constexpr double kCpuEdgeNs = 2, kCpuNearByteNs = 0.04, kCpuFarByteNs = 0.17, kCpuResultByteNs = 0.27, kCpuGroupNs = 3;
constexpr double kCpuPushFactor = 4, kCpuTilesFactor = 30, kCpuSortNs = 12, kCpuScanNs = 1;
constexpr double kCpuThreads = 16;  // Assumed, so that the choice and the rounding are the same on every machine.

// On the GPU the host's time to allocate and launch outweighs the work, unless the graph is large.
constexpr double kGpuSortSteps = 5, kGpuPassUs = 8e-6, kGpuSortPasses = 4, kGpuSynchronisedUs = 600;

double cpu_estimate_us(const Problem& problem, const Settings& settings) {
  const GraphStats& graph = problem.graph;
  const double row_bytes = problem.request.width * element_bytes(problem.request.dtype);
  const double cached_rows = problem.device.l2_bytes / row_bytes / 8;
  const double far = graph.columns > cached_rows ? share_beyond(graph.locality(settings.by_community), cached_rows) : 0;
  const double edge_ns = kCpuEdgeNs + row_bytes * (kCpuNearByteNs + far * kCpuFarByteNs);
  double ns = 1000 + graph.edges * edge_ns + graph.rows * row_bytes * kCpuResultByteNs;
  if (settings.kernel == Kernel::kSpmm) ns = std::max(ns, graph.degrees.largest * edge_ns * kCpuThreads * (ns > 1e5));
  if (settings.kernel == Kernel::kSag) ns += 200 + (graph.rows + graph.edges / settings.group_size) * kCpuGroupNs;
  if (settings.kernel == Kernel::kSagPush) ns *= kCpuPushFactor;
  if (settings.kernel == Kernel::kSpmmTc) ns *= kCpuTilesFactor;
  return ns / 1000;
}

}  // namespace

double estimate_us(const Problem& problem, const Settings& settings) {
  return problem.device.is_gpu ? gpu_estimate_us(problem, settings) : cpu_estimate_us(problem, settings);
}

double preparation_us(const Problem& problem, const Settings& settings) {
  if (settings.kernel == Kernel::kSagPush) return 0;
  const bool sorts_again = settings.kernel == Kernel::kSpmmTc || settings.kernel == Kernel::kCusparse;
  const double edges = problem.graph.edges, sorts = !problem.graph.sorted + 3 * sorts_again + 2 * settings.by_community;
  if (!problem.device.is_gpu) return (sorts * edges * kCpuSortNs + (edges + problem.graph.rows) * kCpuScanNs) / 1000;
  const double steps = 3 + 4 * (settings.kernel == Kernel::kSag) + sorts * kGpuSortSteps;
  return steps * kGpuStepUs + sorts_again * kGpuSynchronisedUs + (1 + sorts * kGpuSortPasses) * edges * kGpuPassUs;
}

double measuring_us(const Problem& problem) {
  constexpr double kGpuFixedUs = 3000, kGpuNodeUs = 0.005, kCpuNodeUs = 15;
  return problem.device.is_gpu ? kGpuFixedUs + problem.graph.rows * kGpuNodeUs : problem.graph.rows * kCpuNodeUs;
}

double trials_us(const Problem& problem, double aggregation_us) {
  constexpr double kFixedUs = 30'000, kGpuCalls = 100, kCpuCalls = 8;
  return kFixedUs + (problem.device.is_gpu ? kGpuCalls : kCpuCalls) * aggregation_us;
}

}  // namespace gcnrt
