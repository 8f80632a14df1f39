#include "analyzer/analyzer.h"

#include <algorithm>

#include "kernels/registry.h"

namespace gcnrt {
namespace {

// Why the family cannot serve, or nothing.
std::string fallback_reason(const Family& family, const Problem& problem) {
  const auto& [graph, request, device] = problem;
  if (device.is_gpu && device.capability < family.least_capability)
    return needs_capability(family.least_capability, device);
  if (const char* const own = family.fallback_reason(problem)) return own;
  if (request.is_low_precision() && !family.reads_low_precision(request)) return "cannot read these low-precision rows";
  if (request.deterministic && device.is_gpu && !family.repeatable)
    return "adds with atomics and may vary between runs, which deterministic mode forbids";
  if (!graph.measured && family.plan && family.plan->synchronises)
    return "needs a Graph that was built before the CUDA graph's recording began";
  return request.reducer == Reducer::kSum || family.has_extremes ? "" : "computes only sums and means";
}

// Those that the user's choice leaves. One who sets a group size has asked for a kernel that has groups.
std::vector<const Family*> allowed_families(const Request& request) {
  const Families all = families_for(request.primitive);
  const Family* const forced = request.choice.kernel;
  std::vector<const Family*> allowed(all.begin(), all.end());
  if (forced) {
    std::erase_if(allowed, [&](const Family* family) { return family->name != forced->name; });
    if (allowed.empty())
      throw ValueError(text("kernel '", forced->name, "' has no form of ", primitive_name(request.primitive), "; use ",
                            kernel_names(all)));
  } else if (request.choice.group_size != 0 && std::ranges::any_of(all, &Family::has_groups)) {
    std::erase_if(allowed, [](const Family* family) { return !family->has_groups; });
  }
  return allowed;
}

}  // namespace

std::vector<Candidate> rank(const Problem& problem, Search search) {
  std::vector<Candidate> candidates;
  for (const Family* family : allowed_families(problem.request)) {
    if (const std::string why = fallback_reason(*family, problem); !why.empty()) {
      require(!problem.request.choice.kernel, "kernel '", family->name, "' ", why, "; use 'auto' or 'sag'");
      continue;
    }
    for (Settings settings : family->candidates(problem, search)) {
      settings.kernel = family;
      candidates.push_back({settings, family->estimate_us(problem, settings, nullptr),
                            preparation_us(problem, settings), std::nullopt,
                            family->repeatable || !problem.device.is_gpu});
    }
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::estimated_us);
  return candidates;
}

bool would_use_census(const Problem& problem) {
  return std::ranges::any_of(allowed_families(problem.request), [&](const Family* family) {
    return family->needs_census && fallback_reason(*family, problem).empty();
  });
}

double preparation_us(const Problem& problem, const Settings& settings) {
  constexpr double kCpuSortNs = 12, kCpuScanNs = 1;
  // On the GPU the host's time to allocate and launch outweighs the work, unless the graph is large.
  constexpr double kGpuCsrSteps = 3, kGpuSortSteps = 5, kGpuPassUs = 8e-6, kGpuSortPasses = 4, kGpuSynchronisedUs = 600;
  const std::optional<PlanWork>& plan = settings.kernel->plan;
  if (!plan) return 0;
  const double edges = problem.graph.edges, sorts = !problem.graph.sorted + plan->sorts + 2 * settings.by_community;
  if (!problem.device.is_gpu) return (sorts * edges * kCpuSortNs + (edges + problem.graph.rows) * kCpuScanNs) / 1000;
  const double steps = kGpuCsrSteps + plan->gpu_steps + sorts * kGpuSortSteps;
  return steps * kGpuStepUs + plan->synchronises * kGpuSynchronisedUs +
         (1 + sorts * kGpuSortPasses) * edges * kGpuPassUs;
}

void keep_best_of_each_kernel(std::vector<Candidate>& ranked) {
  std::vector<Candidate> best;
  for (const Candidate& candidate : ranked) {
    const auto same = [&](const Candidate& other) { return other.settings.kernel == candidate.settings.kernel; };
    if (std::ranges::none_of(best, same)) best.push_back(candidate);
  }
  ranked = std::move(best);
}

}  // namespace gcnrt
