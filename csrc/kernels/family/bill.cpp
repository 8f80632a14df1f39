#include "kernels/family/bill.h"

#include <algorithm>
#include <cmath>

#include "kernels/family/workload.h"

namespace gcnrt {
namespace {

constexpr Term kCopyLaunch{"CopyLaunch", kFixed, 2.11};
constexpr Term kCopiedBytes{"CopiedBytes", kFixed, 1.49};
constexpr Term kCopiedElements{"CopiedElements", kFixed, 0.692};

// From benchmarks/aggregate_cpu.py's graphs. Only their ratios decide anything.
constexpr double kCpuEdgeNs = 2, kCpuNearByteNs = 0.04, kCpuFarByteNs = 0.17, kCpuResultByteNs = 0.27;

}  // namespace

Bill::Bill(const Problem& problem, const Settings& settings, Charges* charges)
    : problem(problem),
      settings(settings),
      row_bytes(problem.request.width * problem.request.x_bytes()),
      result_bytes(problem.request.width * element_bytes(problem.request.dtype)),
      charges_(charges) {
  const auto& [graph, request, device] = problem;
  const double working_set = graph.rows * result_bytes + graph.columns * row_bytes + graph.edges * kEdgeBytes;
  cold = 1 / (1 + std::pow(0.7 * device.l2_bytes / (working_set + 1), 4));
  if (settings.row_group.packed && !request.packed) add_copy(graph.columns, 2);
}

void Bill::add(const Term& term, double load) {
  busy_[term.resource] += term.coefficient * load;
  if (charges_) charges_->push_back({phase_, &term, load});
}

void Bill::add_copy(double rows, double passes) {
  add(kCopyLaunch, 1);
  add_bytes(kCopiedBytes, rows * row_bytes * passes);
  add_cycles(kCopiedElements, rows * problem.request.width);
}

// Resources combine as the 4-norm of their times, which lies between their sum and their maximum.
double Bill::end_phase() {
  double powers = 0;
  for (int resource = kMemory; resource < kResources; ++resource)
    powers += std::pow(busy_[resource] * busy_[resource], 2);
  total_us_ += busy_[kFixed] + std::sqrt(std::sqrt(powers));
  busy_ = {};
  ++phase_;
  return total_us_;
}

double Bill::misses(double cache_bytes, double slice, double edges) const {
  const GraphStats& graph = problem.graph;
  const double rows = cache_bytes / slice, absent = 1 / (1 + std::pow(rows / (graph.columns + 1), 2));
  const double far = share_beyond(graph.locality(settings.by_community), rows / 8);
  return absent * std::min(1.0, far * graph.edges / (edges + 1));
}

double Bill::streamed_bytes() const {
  return problem.graph.rows * result_bytes + std::min(problem.graph.columns, problem.graph.edges) * row_bytes;
}

double cpu_edge_ns(const Problem& problem, const Settings& settings) {
  const GraphStats& graph = problem.graph;
  const double row_bytes = problem.request.width * element_bytes(problem.request.dtype);
  const double cached_rows = problem.device.l2_bytes / row_bytes / 8;
  const double far = graph.columns > cached_rows ? share_beyond(graph.locality(settings.by_community), cached_rows) : 0;
  return kCpuEdgeNs + row_bytes * (kCpuNearByteNs + far * kCpuFarByteNs);
}

double cpu_sum_ns(const Problem& problem, const Settings& settings) {
  const double row_bytes = problem.request.width * element_bytes(problem.request.dtype);
  return 1000 + problem.graph.edges * cpu_edge_ns(problem, settings) +
         problem.graph.rows * row_bytes * kCpuResultByteNs;
}

}  // namespace gcnrt
