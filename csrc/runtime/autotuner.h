// The autotuner of every kernel family: how a call is timed, when timing is worth its cost, and where winners are kept.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <mutex>

#include "analyzer/analyzer.h"
#include "common/errors.h"

namespace gcnrt {

// How long one candidate is timed.
struct TimingEffort {
  double budget_us = 150;
  int least_repeats = 1;
};

// The time of one call, after a first that builds its plan. Synchronises.
double time_us(const Context& context, const std::function<void()>& launch, TimingEffort effort);

// What is least wins. A candidate that is not repeatable must win by a margin, and one that never ran comes last.
template <class KernelSettings>
double tuning_score(const CandidateOf<KernelSettings>& candidate) {
  constexpr double kWorthAtomics = 1.03;
  return candidate.measured_us.value_or(INFINITY) * (candidate.repeatable ? 1 : kWorthAtomics);
}

// Times run(context, settings) for the candidates that search(time) gives to `time`, and puts the winner first. One
// that does not fit in memory is passed over. The plans that this builds are provisional: see Memo.
template <class KernelSettings, class Run, class Searcher>
void autotune(Context context, std::vector<CandidateOf<KernelSettings>>& candidates, const Run& run,
              TimingEffort effort, const Searcher& search) {
  const auto span = context.span("gcnrt::autotune");
  context.autotuning = true;
  search([&](CandidateOf<KernelSettings>& candidate) {
    try {
      candidate.measured_us = time_us(
          context, [&] { run(context, candidate.settings); }, effort);
    } catch (const OutOfMemory&) {
    }
  });
  std::ranges::stable_sort(candidates, {}, tuning_score<KernelSettings>);
}

// The same, for all of them.
template <class KernelSettings, class Run>
void autotune(const Context& context, std::vector<CandidateOf<KernelSettings>>& candidates, const Run& run,
              TimingEffort effort) {
  autotune(context, candidates, run, effort, [&](const auto& time) { std::ranges::for_each(candidates, time); });
}

// What has been bought: nothing, the graph's communities and a count of its tiles, or timings.
enum class TuningStage { kEstimated, kMeasured, kAutotuned };

// How long the calls so far must have taken for what a stage would have saved them to cover its cost.
struct Payback {
  double measuring_us = INFINITY, autotuning_us = INFINITY;
};

// For a kernel on a graph. Measuring tends to save the share `measuring_gain` of a call's time.
Payback payback_on(const GraphStats& graph, const Device& device, double call_us, double measuring_gain);

// What has been decided for one request, and what its calls have cost so far.
template <class Verdict>
struct TuningState {
  std::shared_ptr<const Verdict> settled;
  std::shared_ptr<const Verdict> interim;  // Serves until the settled kernel's plan is amortised. It may be null.
  double spent_us = 0;
  TuningStage stage = TuningStage::kEstimated;

  // Counts a call, and says whether that has moved `stage` on. The caller then buys it, and never tries again.
  bool count_call(const Context& context, double call_us, Payback payback) {
    if (context.recording) return false;  // Nothing can be timed or waited for.
    const TuningStage due = context.tune_now || spent_us >= payback.autotuning_us ? TuningStage::kAutotuned
                            : spent_us >= payback.measuring_us                    ? TuningStage::kMeasured
                                                                                  : TuningStage::kEstimated;
    spent_us += call_us;
    if (due <= stage) return false;
    stage = due;
    return true;
  }

  // Settles on what `decide()` finds at this stage. An ordinary call, run(settings), builds or keeps its plan, and the
  // old choice stays if the new one does not fit in memory.
  template <class Decide, class Run>
  void buy(const Decide& decide, const Run& run) {
    try {
      const Verdict verdict = decide();
      const auto& chosen = verdict.chosen();
      if (is_autotuned() && !chosen.measured_us) return;
      if (is_autotuned()) settle(verdict);  // It has run, even if the losers' plans now fill the memory.
      if (is_autotuned() || chosen.settings != settled->chosen().settings) run(chosen.settings);
      settle(verdict);
    } catch (const OutOfMemory&) {
    }
  }

  bool is_autotuned() const { return stage == TuningStage::kAutotuned; }
  void settle(Verdict verdict) { settled = std::make_shared<const Verdict>(std::move(verdict)); }
};

template <class Key, class Verdict>
struct TuningTable {
  std::mutex mutex;
  std::map<Key, TuningState<Verdict>> states;
};

}  // namespace gcnrt
