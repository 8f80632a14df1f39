#include "runtime/decide.h"

#include <algorithm>
#include <utility>

#include "analyzer/cost.h"
#include "common/rows.h"
#include "runtime/plans.h"
#include "runtime/trials.h"

namespace gcnrt {
namespace {

constexpr double kExpectedCalls = 4;  // On a new graph: two layers, forward and backward.
constexpr double kTuningGain = 0.25;  // The share of a call's time that communities, tiles and trials tend to save.

bool is_free_choice(const Request& request) { return request.choice.kernel == Kernel::kAuto && !request.deterministic; }

bool needs_synchronisation(const Candidate& candidate) {
  return candidate.settings.kernel == Kernel::kCusparse || candidate.settings.kernel == Kernel::kSpmmTc;
}

// A forced kernel takes its settings from the trials that were held for the free choice, if there were any.
std::vector<Candidate> from_trials(const Matrix& matrix, Request request, GraphStats& graph) {
  const Kernel forced = std::exchange(request.choice.kernel, Kernel::kAuto);
  const auto found = matrix.structure.accounts.find({matrix.side(), request});
  if (forced == Kernel::kAuto || found == matrix.structure.accounts.end() || !found->second.tuned) return {};
  std::vector<Candidate> candidates = found->second.settled->candidates;
  std::erase_if(candidates, [&](const Candidate& candidate) { return candidate.settings.kernel != forced; });
  graph = found->second.settled->problem.graph;
  return candidates;
}

Decision by_estimate(const Context& context, const Matrix& matrix, const Request& request) {
  Decision decision{{{}, request, describe_device(context)}, {}, Basis::kEstimate};
  decision.candidates = from_trials(matrix, request, decision.problem.graph);
  if (!decision.candidates.empty()) return decision;
  // In deterministic mode the choice must not depend on what earlier calls have found.
  const Extras extras{.communities = !request.deterministic && has_communities(context, matrix.topology(), matrix.side()),
                      .tiles = request.choice.kernel == Kernel::kSpmmTc};
  decision.problem.graph = measure(context, matrix.topology(), matrix.side(), extras);
  decision.candidates = rank(decision.problem, Search::kQuick);
  // Plans that synchronise are bought by trials alone.
  const auto first = std::ranges::find_if_not(decision.candidates, needs_synchronisation);
  if (first != decision.candidates.end()) std::rotate(decision.candidates.begin(), first, first + 1);
  return decision;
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
    account.settled = std::make_shared<const Decision>(by_estimate(context, matrix, request));
    account.interim = making_do(*account.settled);
  }
  return account;
}

void tune(const Context& context, const Call& call, const Request& request, Account& account) {
  Decision decision = hold_trials(context, call, request);
  if (decision.chosen().measured_us) account.settled = std::make_shared<const Decision>(std::move(decision));
  account.interim = nullptr;
  account.tuned = true;
  // Forced kernels choose their settings afresh, from what is known now.
  std::erase_if(call.matrix.structure.accounts, [](const auto& entry) { return entry.first.second.choice.kernel != Kernel::kAuto; });
}

bool can_tune(const Context& context, const Matrix& matrix, const Request& request, const Account& account) {
  return !account.tuned && is_free_choice(request) && !context.recording && matrix.topology().measured();
}

}  // namespace

std::shared_ptr<const Decision> decide(const Context& context, const Call& call, const Request& request) {
  const auto span = context.span("gcnrt::choose");
  const Matrix& matrix = call.matrix;
  const std::lock_guard lock(matrix.structure.mutex);
  Account& account = open_account(context, matrix, request);
  const Candidate& best = account.settled->chosen();
  if (account.interim && !context.tune_now && !matrix.topology().has_csr(context, matrix.side())) {
    const double loss_us = account.interim->chosen().estimated_us - best.estimated_us;
    double& lost_us = matrix.structure.lost_us[matrix.side()];
    if (lost_us + kExpectedCalls * loss_us < best.preparation_us) {
      lost_us += loss_us;
      return account.interim;
    }
  }
  account.spent_us += best.estimated_us;
  if (can_tune(context, matrix, request, account) &&
      (context.tune_now || kTuningGain * account.spent_us >= tuning_us(account.settled->problem, best.estimated_us))) {
    tune(context, call, request, account);
  }
  return account.settled;
}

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
                  {request.dtype, request.reducer, rows, columns, request.width, x.data(), request.width, request.packed, y.data(), {}, {}, {}},
                  nullptr,
                  request.allow_tf32};
  const std::lock_guard lock(matrix.structure.mutex);
  Account& account = open_account(context, matrix, request);
  if (can_tune(context, matrix, request, account)) return tune(context, call, request, account);
  account.interim = nullptr;
  run(context, call, account.settled->chosen().settings);
}

}  // namespace gcnrt
