#include "runtime/trials.h"

#include <algorithm>
#include <chrono>

#include "common/errors.h"
#include "common/gpu.h"
#include "runtime/plans.h"

namespace gcnrt {
namespace {

constexpr double kTrialUs = 150;        // Of calls, to time one candidate.
constexpr double kHopeless = 1.6;       // An estimate this many times the best is not tried.
constexpr double kWorthAtomics = 1.03;  // A kernel that is not repeatable must win by this much.
constexpr double kLongCallUs = 2000;    // Calls longer than this get fewer trials.

double time_calls(const Context& context, int repeats, const std::function<void()>& launch) {
  if constexpr (kWithCuda) {
    if (context.on_gpu()) return gpu::time_us(context, repeats, launch);
  }
  const auto start = std::chrono::steady_clock::now();
  for (int repeat = 0; repeat < repeats; ++repeat) launch();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / repeats;
}

// The best few of each kernel and order of visits, since the model errs most between those.
std::vector<Candidate*> entrants(std::vector<Candidate>& ranked) {
  const double best_us = ranked.front().estimated_us;
  const int most_of_a_kind = best_us > kLongCallUs ? 4 : 12;
  std::map<std::pair<Kernel, bool>, int> entered;
  std::vector<Candidate*> chosen;
  for (Candidate& candidate : ranked) {
    if (candidate.estimated_us > kHopeless * best_us) break;
    const std::pair kind{candidate.settings.kernel, candidate.settings.by_community};
    if (entered[kind]++ < most_of_a_kind) chosen.push_back(&candidate);
  }
  return chosen;
}

GraphStats measure_what_fits(const Context& context, const Matrix& matrix, const Request& request) {
  try {
    const bool tiles = context.on_gpu() && request.reducer == Reducer::kSum && request.dtype != DType::kFloat64;
    return measure(context, matrix.topology(), matrix.side(), {.communities = true, .tiles = tiles});
  } catch (const OutOfMemory&) {
    return matrix.topology().stats(matrix.side());
  }
}

}  // namespace

double time_us(const Context& context, const Call& call, const Settings& settings, double budget_us) {
  constexpr int kMostRepeats = 16;
  const auto launch = [&] { run(context, call, settings); };
  launch();
  const double once = time_calls(context, 1, launch);
  const int repeats = std::min<double>(budget_us / once, kMostRepeats);
  return repeats < 2 ? once : std::min(once, time_calls(context, repeats, launch));
}

Decision hold_trials(const Context& context, const Call& call, const Request& request) {
  const auto span = context.span("gcnrt::trials");
  Decision decision{{measure_what_fits(context, call.matrix, request), request, describe_device(context)}, {}, Basis::kTrials};
  decision.candidates = rank(decision.problem, Search::kThorough);
  Context trial = context;
  trial.trial = true;
  for (Candidate* const candidate : entrants(decision.candidates)) {
    try {
      candidate->measured_us = time_us(trial, call, candidate->settings, kTrialUs);
    } catch (const OutOfMemory&) {
      // It stays unmeasured, and so ranks after all that ran.
    }
  }
  std::ranges::stable_sort(decision.candidates, {}, [](const Candidate& candidate) {
    return candidate.measured_us.value_or(1e300) * (candidate.repeatable ? 1 : kWorthAtomics);
  });
  // A call that is no trial marks the plans that stay.
  if (decision.chosen().measured_us) run(context, call, decision.chosen().settings);
  call.matrix.weighting.memo().drop_trials();
  call.matrix.topology().memo().drop_trials();
  return decision;
}

}  // namespace gcnrt
