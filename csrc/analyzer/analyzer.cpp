#include "analyzer/analyzer.h"

#include <algorithm>

#include "analyzer/cost.h"
#include "analyzer/edge_passes.h"
#include "analyzer/families.h"
#include "common/errors.h"

namespace gcnrt {
namespace {

std::vector<Candidate> propose_aggregations(const Problem& problem, Search search) {
  const Kernel forced = problem.request.choice.kernel;
  std::vector<Candidate> candidates;
  for (const Family& family : families()) {
    if (forced != Kernel::kAuto && forced != family.kernel) continue;
    if (const char* const obstacle = family.obstacle(problem)) {
      require(forced == Kernel::kAuto, "kernel '", kernel_name(forced), "' ", obstacle, "; use 'auto' or 'sag'");
      continue;
    }
    for (Settings settings : family.propose(problem, search)) {
      settings.kernel = family.kernel;
      candidates.push_back({settings, estimate_us(problem, settings), preparation_us(problem, settings), std::nullopt,
                            is_repeatable(settings, problem.device)});
    }
  }
  return candidates;
}

}  // namespace

std::vector<Candidate> rank(const Problem& problem, Search search) {
  const bool aggregates = problem.request.primitive == Primitive::kAggregate;
  std::vector<Candidate> candidates = (aggregates ? propose_aggregations : propose_edge_passes)(problem, search);
  std::ranges::stable_sort(candidates, {}, &Candidate::estimated_us);
  return candidates;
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
