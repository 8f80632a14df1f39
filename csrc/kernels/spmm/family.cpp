#include "kernels/family/shapes.h"
#include "kernels/family/workload.h"
#include "kernels/mx/low_precision.h"
#include "kernels/registry.h"
#include "kernels/sag/pull.h"
#include "kernels/spmm/spmm.h"

namespace gcnrt {
namespace {

constexpr int64_t kColumnsPerProcessor = 32 << 10;  // Of the result: about four waves of threads.

std::vector<Settings> candidates(const Problem& problem, Search search) {
  std::vector<Settings> all = row_settings(problem, search);
  // Further rounds would leave part of the GPU idle on a small graph.
  const bool is_large = problem.graph.rows * problem.request.width > kColumnsPerProcessor * problem.device.processors;
  if (problem.device.is_gpu && is_large && !problem.request.is_low_precision())
    vary(all, &Settings::rounds, search == Search::kQuick ? std::vector{1, 4} : std::vector{1, 2, 4});
  vary(all, &Settings::prefetch, {problem.device.is_gpu && is_local(problem.graph)});
  return all;
}

double estimate_us(const Problem& problem, const Settings& settings, Charges* charges) {
  if (problem.device.is_gpu) return pull_us(problem, settings, charges, false);
  const double ns = cpu_sum_ns(problem, settings);
  const double longest_ns = problem.graph.degrees.largest * cpu_edge_ns(problem, settings) * kCpuThreads;
  return std::max(ns, longest_ns * (ns > 1e5)) / 1000;
}

void launch(const KernelCall& call) {
  if (call.low_precision) return mx::LowPrecisionSum(call).over_all_rows(nullptr);
  on_csr(call, [&](const SparseRows& rows, const Operands& operands) {
    if (!call.context.on_gpu()) return spmm_cpu(call.context, rows, operands);
    if constexpr (kWithCuda) spmm_cuda(call.context, rows, operands, call.settings);
  });
}

}  // namespace

constinit const Family kSpmm{
    .name = "spmm",
    .has_extremes = true,
    .reads_low_precision = [](const Request&) { return true; },
    .candidates = candidates,
    .estimate_us = estimate_us,
    .launch = launch,
    .what_it_does = [](const Problem& problem, const Settings&) { return on_whole_rows("sums", problem.graph); },
};

}  // namespace gcnrt
