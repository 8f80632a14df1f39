#include "runtime/decide.h"

#include "common/rows.h"
#include "kernels/family/family.h"

namespace gcnrt {
namespace {

using State = TuningState<Decision>;

thread_local std::shared_ptr<const Decision> latest;

constexpr double kExpectedCalls = 4;     // On a new graph: two layers, forward and backward.
constexpr double kMeasuringGain = 0.25;  // The share of a call's time that communities and tiles tend to save.

bool is_free_choice(const Request& request) { return !request.choice.kernel && !request.deterministic; }

bool is_baseline(const Request& request) {
  return request.choice.kernel && request.choice.kernel->standing == Standing::kBaseline && !request.deterministic;
}

Standing standing_of(const Candidate& candidate) { return candidate.settings.kernel->standing; }

// A forced kernel takes its settings from the autotuning of the free choice, if there was any.
std::optional<Decision> from_free_choice(const Matrix& matrix, const Request& request) {
  const auto& states = matrix.structure.tuning.states;
  Request free = request;
  free.choice.kernel = nullptr;
  const auto found = states.find({matrix.side(), free});
  if (is_baseline(request) || found == states.end() || !found->second.is_autotuned()) return std::nullopt;
  Decision decision = *found->second.settled;
  decision.problem.request = request;
  std::erase_if(decision.candidates,
                [&](const Candidate& each) { return each.settings.kernel->name != request.choice.kernel->name; });
  return decision.candidates.empty() ? std::nullopt : std::optional(decision);
}

Decision by_estimate(const Problem& problem) {
  std::vector<Candidate> ranked = rank(problem, Search::kQuick);
  const auto first = std::ranges::find(ranked, Standing::kOrdinary, standing_of);
  if (first != ranked.end()) std::rotate(ranked.begin(), first, first + 1);
  keep_best_of_each_kernel(ranked);
  return {problem, std::move(ranked)};
}

Decision first_decision(const Context& context, const Matrix& matrix, const Request& request) {
  const Family* const forced = request.choice.kernel;
  if (auto tuned = forced ? from_free_choice(matrix, request) : std::nullopt) return *std::move(tuned);
  // In deterministic mode the choice must not depend on what earlier calls have found.
  const Extras extras{
      .communities = !request.deterministic && has_communities(context, matrix.topology(), matrix.side()),
      .tiles = forced && forced->needs_census};
  return by_estimate({measure(context, matrix.topology(), matrix.side(), extras), request, describe_device(context)});
}

// The same decision with the interim kernel in front, or null if that is no alternative.
std::shared_ptr<const Decision> making_do(const Decision& settled) {
  if (!is_free_choice(settled.problem.request)) return nullptr;
  const auto interim = std::ranges::find(settled.candidates, Standing::kInterim, standing_of);
  if (interim == settled.candidates.end() || interim == settled.candidates.begin()) return nullptr;
  return std::make_shared<const Decision>(Decision{settled.problem, {*interim, settled.chosen()}, true});
}

State& state_of(const Context& context, const Matrix& matrix, const Request& request) {
  State& state = matrix.structure.tuning.states[{matrix.side(), request}];
  if (!state.settled) {
    state.settle(first_decision(context, matrix, request));
    state.interim = making_do(*state.settled);
  }
  return state;
}

// Whether the interim kernel has yet to lose what the CSR would cost. If so, books this call's loss.
bool still_makes_do(const Context& context, const Matrix& matrix, const State& state) {
  if (!state.interim || context.tune_now || matrix.topology().has_csr(context, matrix.side())) return false;
  const Candidate& best = state.settled->chosen();
  const double loss_us =
      std::max(state.interim->chosen().estimated_us - best.estimated_us, 0.0) + context.on_gpu() * kGpuStepUs;
  double& lost_us = matrix.structure.lost_us[matrix.side()];
  if (lost_us + kExpectedCalls * loss_us >= best.preparation_us) return false;
  lost_us += loss_us;
  return true;
}

// With communities and a count of tiles, unless those do not fit in memory. Synchronises.
Problem measured_problem(const Context& context, const Matrix& matrix, const Request& request) {
  Problem problem{matrix.topology().stats(matrix.side()), request, describe_device(context)};
  if (is_baseline(request)) return problem;
  try {
    const auto span = context.span("gcnrt::autotune");
    const bool tiles = context.on_gpu() && would_use_census(problem);
    problem.graph = measure(context, matrix.topology(), matrix.side(), {.communities = true, .tiles = tiles});
  } catch (const OutOfMemory&) {
  }
  return problem;
}

// Counts a call, and buys what that amortises, which overwrites the call's result. Returns whether it has.
bool amortise(const Context& context, const Matrix& matrix, const Request& request, const Runner& run, State& state) {
  if (state.is_autotuned() || !(is_free_choice(request) || is_baseline(request)) || !matrix.topology().measured())
    return false;
  const Problem& problem = state.settled->problem;
  const double call_us = state.settled->chosen().estimated_us;
  const Payback payback = is_baseline(request) ? Payback{.autotuning_us = 0}
                                               : payback_on(problem.graph, problem.device, call_us, kMeasuringGain);
  if (!state.count_call(context, call_us, payback)) return false;
  const auto decide = [&] {
    const Problem measured = measured_problem(context, matrix, request);
    return state.is_autotuned() ? autotuned(context, measured, run) : by_estimate(measured);
  };
  state.buy(decide, [&](const Settings& settings) { run(context, settings); });
  if (!state.is_autotuned()) return true;
  matrix.drop_provisional_plans();
  state.interim = nullptr;
  // Forced kernels choose their settings afresh, from what is known now.
  if (is_free_choice(request))
    std::erase_if(matrix.structure.tuning.states,
                  [](const auto& entry) { return entry.first.second.choice.kernel != nullptr; });
  return true;
}

}  // namespace

std::shared_ptr<const Decision> decide(const Context& context, const Matrix& matrix, const Request& request,
                                       const Runner& run) {
  const auto span = context.span("gcnrt::choose");
  const std::lock_guard lock(matrix.structure.tuning.mutex);
  State& state = state_of(context, matrix, request);
  if (still_makes_do(context, matrix, state)) return state.interim;
  amortise(context, matrix, request, run, state);
  return state.settled;
}

std::shared_ptr<void> announce(const Context& context, std::shared_ptr<const Decision> decision, Direction direction,
                               int64_t tensor_bytes) {
  latest = std::move(decision);
  if (!context.begin_span) return nullptr;
  const auto& [graph, request, device] = latest->problem;
  const bool aggregates = request.primitive == Primitive::kAggregate;
  return context.begin_span(
      text("gcnrt::", primitive_name(request.primitive), " kernel=", latest->chosen().settings.kernel->name,
           " transposed=", int(direction), " rows=", graph.rows, " columns=", graph.columns, " edges=", graph.edges,
           " width=", request.heads * request.width, " element_bytes=", element_bytes(request.dtype),
           aggregates ? "" : text(" heads=", request.heads, " gathered=", request.gathered),
           request.is_low_precision() ? text(" x_bytes=", request.x_bytes()) : "",
           tensor_bytes ? text(" tensor_bytes=", tensor_bytes) : ""));
}

void decide_and_run(const Context& context, const Matrix& matrix, const Request& request, const Runner& run,
                    int64_t tensor_bytes) {
  const auto decision = decide(context, matrix, request, run);
  const auto span = announce(context, decision, matrix.direction, tensor_bytes);
  run(context, decision->chosen().settings);
}

std::shared_ptr<const Decision> last_decision() { return latest; }

std::shared_ptr<const Decision> explain(const Context& context, const Matrix& matrix, const Request& request) {
  const std::lock_guard lock(matrix.structure.tuning.mutex);
  return state_of(context, matrix, request).settled;
}

void optimize(const Context& context, const Matrix& matrix, const Request& request) {
  const int rows = matrix.topology().rows(matrix.direction), columns = matrix.topology().columns(matrix.direction);
  if (rows == 0) return;
  const int64_t row_bytes = int64_t{request.width} * element_bytes(request.dtype);
  const Bytes x(context, columns * row_bytes), y(context, rows * row_bytes);
  fill_sample(context, request.dtype, x.data(), int64_t{columns} * request.width);
  const Call call = call_for(matrix, request, x.data(), y.data());
  Context now = context;
  now.tune_now = true;
  const std::lock_guard lock(matrix.structure.tuning.mutex);
  State& state = state_of(context, matrix, request);
  state.interim = nullptr;
  if (!amortise(now, matrix, request, runner_of(call), state)) run(context, call, state.settled->chosen().settings);
}

}  // namespace gcnrt
