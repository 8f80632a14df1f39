#include "kernels/family/family.h"
#include "runtime/decide.h"
#include "runtime/maxk.h"

namespace gcnrt::maxk {
namespace {

using State = TuningState<FormDecision>;

constexpr double kMeasuringGain = 0.4;  // The share of a call's time that communities and windows tend to save.
constexpr double kHopeless = 1.7;       // An estimate this many times the best is not tried.
constexpr TimingEffort kEffort{.budget_us = 200};

FormDecision by_estimate(const SparseProblem& problem) { return {problem, rank(problem)}; }

State& state_of(const Context& context, const SparseCall& call) {
  State& state = call.matrix.structure.maxk_tuning.states[call.sparse_request()];
  if (!state.settled) state.settle(by_estimate(problem_of(context, call, false)));
  return state;
}

// Whether `Graph.optimize` or long use has bought autotuning for dense features, which shows that the graph is reused.
bool is_reused(Structure& structure) {
  const std::lock_guard lock(structure.tuning.mutex);
  return std::ranges::any_of(structure.tuning.states, [](const auto& entry) {
    return entry.second.is_autotuned() && !entry.first.second.choice.kernel;
  });
}

FormDecision time_forms(const Context& context, const SparseCall& call, FormDecision decision) {
  Context dense = context;  // The dense form's first call autotunes its own kernels, and the winner's plan stays.
  dense.tune_now = true;
  const auto launch = [&](const Context& autotuning, const FormSettings& settings) {
    run(settings.form == Form::kDense ? dense : autotuning, call, settings);
  };
  autotune(context, decision.candidates, launch, kEffort, [&](const auto& time) {
    for (FormCandidate& candidate : decision.candidates) {
      if (candidate.estimated_us <= kHopeless * decision.chosen().estimated_us) time(candidate);
    }
  });
  return decision;
}

void buy(const Context& context, const SparseCall& call, State& state) {
  const auto decide = [&] {
    const FormDecision estimated = by_estimate(problem_of(context, call, true));
    return state.is_autotuned() ? time_forms(context, call, estimated) : estimated;
  };
  state.buy(decide, [&](const FormSettings& settings) { run(context, call, settings); });
  const std::lock_guard lock(call.matrix.structure.tuning.mutex);
  call.matrix.drop_provisional_plans();
}

// The CPU's forms have no plan to buy.
bool may_buy(const Context& context, const SparseCall& call, const State& state) {
  const bool is_forced_dense = call.request.choice.kernel && state.settled->chosen().settings.form == Form::kDense;
  return !state.is_autotuned() && context.on_gpu() && !call.request.deterministic && !is_forced_dense &&
         call.matrix.topology().measured();
}

}  // namespace

SparseProblem problem_of(const Context& context, const SparseCall& call, bool thorough) {
  Topology& topology = call.matrix.topology();
  const Family* const forced = call.request.choice.kernel;
  const bool tiles = thorough || (forced && forced->needs_census);
  const auto stats = [&](Direction side) {
    // In deterministic mode the choice must not depend on what earlier calls have found.
    const bool is_known = !call.request.deterministic && has_communities(context, topology, side);
    return measure(context, topology, side, {.communities = thorough || is_known, .tiles = tiles});
  };
  const SparseRequest request = call.sparse_request();
  return {stats(call.forward().side()), request.backward ? stats(call.matrix.side()) : GraphStats{}, request,
          describe_device(context)};
}

std::shared_ptr<const FormDecision> decide(const Context& context, const SparseCall& call) {
  const auto span = context.span("gcnrt::choose");
  const std::lock_guard lock(call.matrix.structure.maxk_tuning.mutex);
  State& state = state_of(context, call);
  if (!may_buy(context, call, state)) return state.settled;
  const SparseProblem& problem = state.settled->problem;
  const double call_us = state.settled->chosen().estimated_us;
  const Payback payback = is_reused(call.matrix.structure)
                              ? Payback{.autotuning_us = 0}
                              : payback_on(problem.by_target, problem.device, call_us, kMeasuringGain);
  if (state.count_call(context, call_us, payback)) buy(context, call, state);
  return state.settled;
}

std::shared_ptr<const FormDecision> explain(const Context& context, const SparseCall& call) {
  const std::lock_guard lock(call.matrix.structure.maxk_tuning.mutex);
  return state_of(context, call).settled;
}

}  // namespace gcnrt::maxk
