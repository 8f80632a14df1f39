#include "runtime/trials.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "common/errors.h"
#include "common/gpu.h"
#include "runtime/plans.h"

namespace gcnrt {
namespace {

constexpr double kTrialUs = 150;        // Of calls, to time one candidate.
constexpr double kHopeless = 1.6;       // An estimate this many times the best is not tried.
constexpr double kWorthAtomics = 1.03;  // A kernel that is not repeatable must win by this much.
constexpr int kChallenges = 3;
constexpr double kLongCallUs = 2000;  // Calls longer than this get fewer trials.

// The model errs most between kernels and orders of visits, and then between shapes. So each kind of candidate gets
// places, and no shape gets many of them.
std::vector<Candidate*> entrants(std::vector<Candidate>& ranked) {
  const double best_us = ranked.front().estimated_us;
  const int of_a_kind = best_us > kLongCallUs ? 3 : 12, of_a_shape = best_us > kLongCallUs ? 2 : 4;
  std::map<std::array<int, 4>, int> entered;
  std::vector<Candidate*> chosen;
  for (Candidate& candidate : ranked) {
    if (candidate.estimated_us > kHopeless * best_us) break;
    const Settings& settings = candidate.settings;
    const bool is_tiles = settings.kernel == Kernel::kSpmmTc;
    int& kind = entered[{int(settings.kernel), settings.by_community, 0, -1}];
    int& shape = entered[{int(settings.kernel), settings.by_community,
                          is_tiles ? settings.min_column_edges : settings.row_group.vectors,
                          is_tiles ? settings.bulk_copy : settings.row_group.in_flight}];
    if (kind == of_a_kind || shape == of_a_shape) continue;
    ++kind, ++shape;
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
      (a.threads_per_block != b.threads_per_block) + (a.rounds != b.rounds) + (a.bulk_copy != b.bulk_copy) +
      (a.by_community != b.by_community) + (a.min_column_edges != b.min_column_edges);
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

double score(const Candidate& candidate) {
  return candidate.measured_us.value_or(1e300) * (candidate.repeatable ? 1 : kWorthAtomics);
}

}  // namespace

double time_calls(const Context& context, int repeats, const std::function<void()>& launch) {
  if constexpr (kWithCuda) {
    if (context.on_gpu()) return gpu::time_us(context, repeats, launch);
  }
  const auto start = std::chrono::steady_clock::now();
  for (int repeat = 0; repeat < repeats; ++repeat) launch();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / repeats;
}

GraphStats measure_what_fits(const Context& context, const Matrix& matrix, const Request& request) {
  if (request.choice.kernel == Kernel::kCusparse) return matrix.topology().stats(matrix.side());
  try {
    const bool tiles = context.on_gpu() && request.primitive == Primitive::kAggregate &&
                       request.reducer == Reducer::kSum && request.dtype != DType::kFloat64;
    return measure(context, matrix.topology(), matrix.side(), {.communities = true, .tiles = tiles});
  } catch (const OutOfMemory&) {
    return matrix.topology().stats(matrix.side());
  }
}

double time_us(const Context& context, const Runner& run, const Settings& settings, double budget_us) {
  constexpr int kMostRepeats = 16;
  const auto launch = [&] { run(context, settings); };
  launch();
  const double once = time_calls(context, 1, launch);
  const int repeats = std::min<double>(budget_us / once, kMostRepeats);
  return repeats < 2 ? once : std::min(once, time_calls(context, repeats, launch));
}

Decision hold_trials(const Context& context, const Matrix& matrix, const Request& request, const Runner& run) {
  const auto span = context.span("gcnrt::trials");
  Decision decision{
      {measure_what_fits(context, matrix, request), request, describe_device(context)}, {}, Basis::kTrials};
  decision.candidates = rank(decision.problem, Search::kThorough);
  // cuSPARSE spreads a NaN or an infinity in node 0 to every row, so it runs only when it is asked for.
  std::erase_if(decision.candidates, [&](const Candidate& each) {
    return each.settings.kernel == Kernel::kCusparse && request.choice.kernel != Kernel::kCusparse;
  });
  Context trial = context;
  trial.trial = true;
  const auto time_each = [&](const std::vector<Candidate*>& candidates) {
    for (Candidate* const candidate : candidates) {
      try {
        candidate->measured_us = time_us(trial, run, candidate->settings, kTrialUs);
      } catch (const OutOfMemory&) {
        // It stays unmeasured, and so ranks after all that ran.
      }
    }
  };
  time_each(entrants(decision.candidates));
  const Candidate* leader = nullptr;
  for (int round = 0; round < kChallenges; ++round) {
    const Candidate* const fastest = &*std::ranges::min_element(decision.candidates, {}, score);
    if (fastest == std::exchange(leader, fastest) || !leader->measured_us) break;
    time_each(challengers(decision.candidates, *leader));
  }
  std::ranges::stable_sort(decision.candidates, {}, score);
  keep_best_of_each_kernel(decision.candidates);
  try {
    // A call that is no trial marks the plans that stay.
    if (decision.chosen().measured_us) run(context, decision.chosen().settings);
  } catch (const OutOfMemory&) {
    // The winner ran before the losers' plans filled the memory, and they are about to go.
  }
  matrix.weighting.memo().drop_trials();
  matrix.topology().memo().drop_trials();
  return decision;
}

}  // namespace gcnrt
