// Which of a graph's many candidates are autotuned.
#include <utility>

#include "kernels/family/family.h"
#include "runtime/decide.h"

namespace gcnrt {
namespace {

constexpr double kHopeless = 1.6;  // An estimate this many times the best is not tried.
constexpr int kChallenges = 3;
constexpr double kLongCallUs = 2000;  // Calls longer than this get fewer places.

// The model errs most between kernels and orders of visits, and then between forms. So each kind of candidate gets
// places, and no form gets many of them.
std::vector<Candidate*> entrants(std::vector<Candidate>& ranked) {
  const double best_us = ranked.front().estimated_us;
  const int of_a_kind = best_us > kLongCallUs ? 3 : 12, of_a_form = best_us > kLongCallUs ? 2 : 4;
  std::map<std::tuple<const Family*, bool, std::optional<std::array<int, 2>>>, int> entered;
  std::vector<Candidate*> chosen;
  for (Candidate& candidate : ranked) {
    if (candidate.estimated_us > kHopeless * best_us) break;
    const Settings& settings = candidate.settings;
    int& kind = entered[{settings.kernel, settings.by_community, std::nullopt}];
    int& form = entered[{settings.kernel, settings.by_community, settings.kernel->form(settings)}];
    if (kind == of_a_kind || form == of_a_form) continue;
    ++kind, ++form;
    chosen.push_back(&candidate);
  }
  return chosen;
}

bool differ_in_one_setting(const Settings& a, const Settings& b) {
  const bool loads_differ = a.row_group.vectors != b.row_group.vectors ||
                            a.row_group.in_flight != b.row_group.in_flight || a.row_group.packed != b.row_group.packed;
  const int differences =
      loads_differ + (a.row_group.lanes * a.row_group.vectors != b.row_group.lanes * b.row_group.vectors) +
      (a.row_group.subwarps != b.row_group.subwarps) + (a.group_size != b.group_size) +
      (a.threads_per_block != b.threads_per_block) + (a.rounds != b.rounds) + (a.tma != b.tma) +
      (a.algorithm != b.algorithm) + (a.by_community != b.by_community) + (a.min_column_edges != b.min_column_edges);
  return a.kernel == b.kernel && differences == 1;
}

// The untried neighbours of the leader, best estimates first.
std::vector<Candidate*> challengers(std::vector<Candidate>& ranked, const Candidate& leader) {
  const size_t most = *leader.measured_us > kLongCallUs ? 3 : 16;
  std::vector<Candidate*> chosen;
  for (Candidate& candidate : ranked) {
    if (chosen.size() == most || candidate.estimated_us > kHopeless * leader.estimated_us) break;
    if (!candidate.measured_us && differ_in_one_setting(candidate.settings, leader.settings))
      chosen.push_back(&candidate);
  }
  return chosen;
}

}  // namespace

Decision autotuned(const Context& context, const Problem& problem, const Runner& run) {
  std::vector<Candidate> ranked = rank(problem, Search::kThorough);
  std::erase_if(ranked, [&](const Candidate& each) {
    return each.settings.kernel->standing == Standing::kBaseline && !problem.request.choice.kernel;
  });
  autotune(context, ranked, run, {}, [&](const auto& time) {
    for (Candidate* const entrant : entrants(ranked)) time(*entrant);
    const Candidate* leader = nullptr;
    for (int round = 0; round < kChallenges; ++round) {
      const Candidate* const fastest = &*std::ranges::min_element(ranked, {}, tuning_score<Settings>);
      if (fastest == std::exchange(leader, fastest) || !leader->measured_us) break;
      for (Candidate* const challenger : challengers(ranked, *leader)) time(*challenger);
    }
  });
  keep_best_of_each_kernel(ranked);
  return {problem, std::move(ranked)};
}

}  // namespace gcnrt
