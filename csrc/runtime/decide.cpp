#include "runtime/decide.h"

#include <algorithm>

#include "analyzer/cost.h"
#include "common/errors.h"
#include "common/rows.h"
#include "runtime/plans.h"
#include "runtime/trials.h"

namespace gcnrt {
namespace {

thread_local std::shared_ptr<const Decision> latest;

constexpr double kExpectedCalls = 4;  // On a new graph: two layers, forward and backward.
// The shares of a call's time that communities and tiles, and then trials, tend to save.
constexpr double kMeasuringGain = 0.25, kTrialsGain = 0.1;

bool is_free_choice(const Request& request) { return request.choice.kernel == Kernel::kAuto && !request.deterministic; }

// cuSPARSE is what the others are compared with, so its algorithms are timed on its first call.
bool is_baseline(const Request& request) {
  return request.choice.kernel == Kernel::kCusparse && !request.deterministic;
}

// A forced kernel takes its settings from the trials that were held for the free choice, if there were any.
std::optional<Decision> from_trials(const Matrix& matrix, const Request& request) {
  Request free = request;
  free.choice.kernel = Kernel::kAuto;
  const auto found = matrix.structure.accounts.find({matrix.side(), free});
  if (is_baseline(request) || found == matrix.structure.accounts.end() || found->second.stage != Account::kTried)
    return std::nullopt;
  Decision decision = *found->second.settled;
  decision.problem.request = request;
  std::erase_if(decision.candidates,
                [&](const Candidate& each) { return each.settings.kernel != request.choice.kernel; });
  return decision.candidates.empty() ? std::nullopt : std::optional(decision);
}

// Only trials settle on a kernel that needs atomics and more launches, and only the user on cuSPARSE.
Decision by_estimate(const Context& context, const GraphStats& graph, const Request& request) {
  Decision decision{{graph, request, describe_device(context)}, {}, Basis::kEstimate};
  decision.candidates = rank(decision.problem, Search::kQuick);
  const auto first = std::ranges::find_if(decision.candidates, [](const Candidate& candidate) {
    return candidate.settings.kernel != Kernel::kSagPush && candidate.settings.kernel != Kernel::kCusparse;
  });
  if (first != decision.candidates.end()) std::rotate(decision.candidates.begin(), first, first + 1);
  keep_best_of_each_kernel(decision.candidates);
  return decision;
}

Decision first_decision(const Context& context, const Matrix& matrix, const Request& request) {
  if (std::optional<Decision> tried = from_trials(matrix, request)) return *std::move(tried);
  // In deterministic mode the choice must not depend on what earlier calls have found.
  const Extras extras{
      .communities = !request.deterministic && has_communities(context, matrix.topology(), matrix.side()),
      .tiles = request.choice.kernel == Kernel::kSpmmTc};
  return by_estimate(context, measure(context, matrix.topology(), matrix.side(), extras), request);
}

// The same decision with sag_push in front, or null if that is no alternative.
std::shared_ptr<const Decision> making_do(const Decision& settled) {
  if (!is_free_choice(settled.problem.request)) return nullptr;
  const auto is_push = [](const Candidate& candidate) { return candidate.settings.kernel == Kernel::kSagPush; };
  const auto push = std::ranges::find_if(settled.candidates, is_push);
  if (push == settled.candidates.end() || push == settled.candidates.begin()) return nullptr;
  return std::make_shared<const Decision>(Decision{settled.problem, {*push, settled.chosen()}, Basis::kSeenOnce});
}

Account& open_account(const Context& context, const Matrix& matrix, const Request& request) {
  Account& account = matrix.structure.accounts[{matrix.side(), request}];
  if (!account.settled) {
    account.settled = std::make_shared<const Decision>(first_decision(context, matrix, request));
    account.interim = making_do(*account.settled);
  }
  return account;
}

// Whether sag_push has yet to lose what the CSR would cost. If so, books this call's loss.
bool still_makes_do(const Context& context, const Matrix& matrix, const Account& account) {
  if (!account.interim || context.tune_now || matrix.topology().has_csr(context, matrix.side())) return false;
  const Candidate& best = account.settled->chosen();
  const double loss_us =
      std::max(account.interim->chosen().estimated_us - best.estimated_us, 0.0) + context.on_gpu() * kGpuStepUs;
  double& lost_us = matrix.structure.lost_us[matrix.side()];
  if (lost_us + kExpectedCalls * loss_us >= best.preparation_us) return false;
  lost_us += loss_us;
  return true;
}

// The plan is built here, by a call, so that the old choice stays if the new one does not fit in memory.
void buy_measurements(const Context& context, const Matrix& matrix, const Request& request, const Runner& run,
                      Account& account) {
  account.stage = Account::kMeasured;
  try {
    Decision decision = by_estimate(context, measure_what_fits(context, matrix, request), request);
    if (decision.chosen().settings != account.settled->chosen().settings) run(context, decision.chosen().settings);
    account.settled = std::make_shared<const Decision>(std::move(decision));
  } catch (const OutOfMemory&) {
  }
}

void buy_trials(const Context& context, const Matrix& matrix, const Request& request, const Runner& run,
                Account& account) {
  Decision decision = hold_trials(context, matrix, request, run);
  if (decision.chosen().measured_us) account.settled = std::make_shared<const Decision>(std::move(decision));
  account.interim = nullptr;
  account.stage = Account::kTried;
  if (is_baseline(request)) return;
  // Forced kernels choose their settings afresh, from what is known now.
  std::erase_if(matrix.structure.accounts,
                [](const auto& entry) { return entry.first.second.choice.kernel != Kernel::kAuto; });
}

bool may_buy(const Context& context, const Matrix& matrix, const Request& request, const Account& account) {
  return account.stage != Account::kTried && (is_free_choice(request) || is_baseline(request)) && !context.recording &&
         matrix.topology().measured();
}

}  // namespace

std::shared_ptr<const Decision> decide(const Context& context, const Matrix& matrix, const Request& request,
                                       const Runner& run) {
  const auto span = context.span("gcnrt::choose");
  const std::lock_guard lock(matrix.structure.mutex);
  Account& account = open_account(context, matrix, request);
  if (still_makes_do(context, matrix, account)) return account.interim;
  if (!may_buy(context, matrix, request, account)) return account.settled;
  const Problem& problem = account.settled->problem;
  const double call_us = account.settled->chosen().estimated_us;
  if (context.tune_now || is_baseline(request) || kTrialsGain * account.spent_us >= trials_us(problem, call_us)) {
    buy_trials(context, matrix, request, run, account);
  } else if (account.stage == Account::kEstimated && kMeasuringGain * account.spent_us > measuring_us(problem)) {
    buy_measurements(context, matrix, request, run, account);
  }
  account.spent_us += call_us;
  return account.settled;
}

std::shared_ptr<void> announce(const Context& context, std::shared_ptr<const Decision> decision, Direction direction,
                               int64_t tensor_bytes) {
  latest = std::move(decision);
  if (!context.begin_span) return nullptr;
  const auto& [graph, request, device] = latest->problem;
  const bool aggregates = request.primitive == Primitive::kAggregate;
  return context.begin_span(
      text("gcnrt::", primitive_name(request.primitive), " kernel=", kernel_name(latest->chosen().settings.kernel),
           " transposed=", int(direction), " rows=", graph.rows, " columns=", graph.columns, " edges=", graph.edges,
           " width=", request.heads * request.width, " element_bytes=", element_bytes(request.dtype),
           aggregates ? "" : text(" heads=", request.heads, " gathered=", request.gathered),
           request.is_narrow() ? text(" x_bytes=", request.x_bytes()) : "",
           tensor_bytes ? text(" tensor_bytes=", tensor_bytes) : ""));
}

std::shared_ptr<const Decision> last_decision() { return latest; }

std::shared_ptr<const Decision> explain(const Context& context, const Matrix& matrix, const Request& request) {
  const std::lock_guard lock(matrix.structure.mutex);
  return open_account(context, matrix, request).settled;
}

void optimize(const Context& context, const Matrix& matrix, const Request& request) {
  const int rows = matrix.topology().rows(matrix.direction), columns = matrix.topology().columns(matrix.direction);
  if (rows == 0) return;
  const int64_t row_bytes = int64_t{request.width} * element_bytes(request.dtype);
  const Bytes x(context, columns * row_bytes), y(context, rows * row_bytes);
  fill_sample(context, request.dtype, x.data(), int64_t{columns} * request.width);
  const Call call{matrix,
                  {request.dtype,
                   request.reducer,
                   rows,
                   columns,
                   request.width,
                   x.data(),
                   request.width,
                   request.packed,
                   y.data(),
                   {},
                   {},
                   {}},
                  nullptr,
                  request.allow_tf32};
  const std::lock_guard lock(matrix.structure.mutex);
  Account& account = open_account(context, matrix, request);
  if (may_buy(context, matrix, request, account)) return buy_trials(context, matrix, request, runner_of(call), account);
  account.interim = nullptr;
  run(context, call, account.settled->chosen().settings);
}

}  // namespace gcnrt
