#include "kernels/family/plans.h"
#include "kernels/family/shapes.h"
#include "kernels/mx/low_precision.h"
#include "kernels/registry.h"
#include "kernels/sag/pull.h"
#include "kernels/sag/sag.h"

namespace gcnrt {
namespace {

constexpr int kCpuGroupSize = 2048;
constexpr double kCpuGroupNs = 3;

std::vector<Settings> candidates(const Problem& problem, Search search) {
  std::vector<Settings> all = row_settings(problem, search);
  vary(all, &Settings::by_community, orders(problem));
  if (!problem.device.is_gpu) {
    vary(all, &Settings::group_size, {affordable_group_size(problem, group_size_or(problem, kCpuGroupSize))});
    return all;
  }
  vary(all, &Settings::group_size, group_sizes(problem, search));
  // A group shorter than the row group's batch leaves lanes idle.
  std::erase_if(all, [&](const Settings& settings) {
    return problem.request.choice.group_size == 0 &&
           settings.group_size < settings.row_group.subwarps * settings.row_group.in_flight;
  });
  return evened_out(std::move(all));
}

double estimate_us(const Problem& problem, const Settings& settings, Charges* charges) {
  if (problem.device.is_gpu) return pull_us(problem, settings, charges, true);
  const int64_t groups = problem.graph.rows + problem.graph.edges / settings.group_size;
  return (cpu_sum_ns(problem, settings) + (200 + groups * kCpuGroupNs)) / 1000;
}

void launch(const KernelCall& call) {
  // The CSR's values come before the groups, because the CSR then needs no sort of its own.
  const auto groups = [&] { return groups_for(call.context, call.topology, call.side, call.settings); };
  if (call.low_precision) return mx::LowPrecisionSum(call).over_all_rows(groups().get());
  on_csr(call, [&](const SparseRows& rows, const Operands& operands) { pull_groups(call, rows, *groups(), operands); });
}

}  // namespace

void pull_groups(const KernelCall& call, const SparseRows& rows, const Groups& groups, const Operands& operands) {
  if (!call.context.on_gpu()) return sag_cpu(call.context, rows, groups, operands);
  if constexpr (kWithCuda) sag_cuda(call.context, rows, groups, operands, call.settings);
}

constinit const Family kSag{
    .name = "sag",
    .has_extremes = true,
    .has_groups = true,
    .reads_low_precision = [](const Request&) { return true; },
    .candidates = candidates,
    .estimate_us = estimate_us,
    .plan = PlanWork{.gpu_steps = 4},
    .launch = launch,
    .what_it_does = [](const Problem& problem,
                       const Settings& settings) { return on_groups("sums", problem.graph, settings); },
};

}  // namespace gcnrt
