#include "analyzer/maxk.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/family/workload.h"
#include "kernels/registry.h"

namespace gcnrt::maxk {
namespace {

// `benchmarks/maxk.py forms` sets these, and the sizes of groups.
constexpr int kThreads = 128, kWindowThreads = 512;
constexpr int kWindowBytes = 64 << 10, kMostWindowRows = 64, kLeastWindowRows = 8;
constexpr int64_t kMostPartialBytes = 256 << 20;

struct FormTraits {
  const char* name;
  bool is_atomic;
  int shares, least_group, most_group;  // A group is one of so many shares of a multiprocessor's edges, within bounds.
  const char* what_it_does;
};

// In the order of Form.
constexpr FormTraits kForms[] = {
    {"spgemm", false, 64, 64, 1024, "sums each row's sparse neighbours"},
    {"sspmm_pull", false, 128, 32, 1024, "gathers the kept columns without atomics"},
    {"sspmm_push", true, 128, 32, 1024, "adds each edge's outer product"},
    {"sspmm_windows", true, 4, 2048, 32768, "adds outer products once for each source and window of rows"},
    {"dense", false, 0, 0, 0, "aggregates whole rows"},
};

const FormTraits& traits_of(Form form) { return kForms[int(form)]; }

int row_bytes(const SparseProblem& problem) {
  return wide_row_bytes(problem.request.dense.dtype, problem.request.dense.width);
}

int shared_bytes_per_warp(const SparseProblem& problem, Form form) {
  if (!problem.device.is_gpu) return 0;
  return form == Form::kSpgemm ? kSubwarps * row_bytes(problem) : form == Form::kPush ? row_bytes(problem) : 0;
}

int window_rows(const SparseProblem& problem) { return std::min(kWindowBytes / row_bytes(problem), kMostWindowRows); }

// Why a form cannot serve, or null.
const char* fallback_reason(const SparseProblem& problem, Form form) {
  const Request& request = problem.request.dense;
  if (traits_of(form).is_atomic && request.deterministic && problem.device.is_gpu)
    return "adds atomically, which torch.use_deterministic_algorithms(True) forbids";
  const int warps = std::max(request.choice.threads_per_block / kWarpLanes, 1);
  if (int64_t{warps} * shared_bytes_per_warp(problem, form) > most_shared_bytes(problem.device.capability))
    return "needs more shared memory for this width and threads_per_block than a block may have";
  if (form == Form::kWindows && (!problem.by_target.natural.has_census || window_rows(problem) < kLeastWindowRows))
    return "has no windows";
  return nullptr;
}

std::vector<Form> forms_for(const SparseProblem& problem) {
  const Family* const forced = problem.request.dense.choice.kernel;
  if (forced && forced != &kSag && forced != &kSagPush) return {Form::kDense};
  if (!problem.request.backward) {
    return !forced ? std::vector{Form::kSpgemm, Form::kDense} : std::vector{Form::kSpgemm};
  }
  if (forced == &kSagPush) return {Form::kPush, Form::kWindows};
  if (forced == &kSag) return {Form::kPull};
  if (!problem.device.is_gpu) return {Form::kPull, Form::kDense};
  return {Form::kPull, Form::kPush, Form::kWindows, Form::kDense};
}

int group_size_for(const SparseProblem& problem, Form form) {
  const GraphStats& graph = problem.graph_for(form);
  const FormTraits& traits = traits_of(form);
  const uint64_t share = graph.edges / (problem.device.processors * traits.shares);
  int size = problem.request.dense.choice.group_size;
  if (size == 0) size = std::clamp<int64_t>(std::bit_floor(share), traits.least_group, traits.most_group);
  const int slot_bytes = form == Form::kSpgemm ? row_bytes(problem) : form == Form::kPull ? 8 * problem.request.k : 0;
  while (size < 1 << 30 && group_bounds(graph, size).slots * slot_bytes > kMostPartialBytes) size *= 2;
  return size;
}

FormSettings settings_for(const SparseProblem& problem, Form form, bool by_community) {
  FormSettings settings;
  settings.form = form;
  settings.kernel = form == Form::kWindows ? &kSpmmTc : &kSag;
  if (form == Form::kDense) return settings;
  const Request& request = problem.request.dense;
  settings.group_size = group_size_for(problem, form);
  settings.by_community = by_community;
  settings.threads_per_block = request.choice.threads_per_block;
  if (settings.threads_per_block == 0) {
    const int fitting =
        most_shared_bytes(problem.device.capability) / 4 / std::max(shared_bytes_per_warp(problem, form), 1);
    settings.threads_per_block =
        form == Form::kWindows ? kWindowThreads : std::clamp(fitting * kWarpLanes, kWarpLanes, kThreads);
  }
  const GraphStats& graph = problem.graph_for(form);
  settings.by_length = form != Form::kWindows && problem.device.is_gpu && !is_local(graph);
  settings.vector_atomics = traits_of(form).is_atomic && problem.device.capability >= 90 && !request.choice.portable &&
                            request.dtype != DType::kFloat64 && problem.request.k % 4 == 0;
  settings.window_rows = form == Form::kWindows ? window_rows(problem) : 0;
  return settings;
}

FormCandidate candidate_for(const SparseProblem& problem, const FormSettings& settings) {
  const Form form = settings.form;
  const double plan_us = preparation_us({problem.graph_for(form), problem.request.dense, problem.device}, settings);
  const bool is_atomic = problem.device.is_gpu && traits_of(form).is_atomic;
  const bool may_be_atomic = problem.device.is_gpu && form == Form::kDense && !problem.request.dense.deterministic;
  return {settings, estimate_us(problem, settings), plan_us, std::nullopt, !is_atomic && !may_be_atomic};
}

}  // namespace

std::vector<FormCandidate> rank(const SparseProblem& problem) {
  const Family* const forced = problem.request.dense.choice.kernel;
  std::vector<FormCandidate> candidates;
  for (const Form form : forms_for(problem)) {
    if (const char* const why = fallback_reason(problem, form)) {
      if (forced && form != Form::kWindows)
        throw ValueError(text("on sparse features, kernel '", forced->name, "' ", why, "; use 'auto'"));
      continue;
    }
    candidates.push_back(candidate_for(problem, settings_for(problem, form, false)));
    const bool follows_groups = form != Form::kDense && (problem.device.is_gpu || forced == &kSagPush);
    if (follows_groups && problem.graph_for(form).by_community.known)
      candidates.push_back(candidate_for(problem, settings_for(problem, form, true)));
  }
  std::ranges::stable_sort(candidates, {}, &FormCandidate::estimated_us);
  return candidates;
}

const char* form_name(Form form) { return traits_of(form).name; }

std::string describe(const FormSettings& settings, const Device& device) {
  if (settings.form == Form::kDense || !device.is_gpu) return "";
  return text(settings.window_rows ? text("windows of ", settings.window_rows, " rows, ") : "", "groups of ",
              settings.group_size, ", ", settings.threads_per_block, " threads",
              settings.by_community ? ", by community" : "");
}

std::string reason(const FormDecision& decision) {
  const FormCandidate& chosen = decision.chosen();
  const SparseRequest& request = decision.problem.request;
  const Form form = chosen.settings.form;
  const std::string what =
      text(form_name(form), " ", traits_of(form).what_it_does, " (k = ", request.k, " of ", request.dense.width, ")");
  if (request.dense.choice.kernel) return text(what, ", as kernel '", request.dense.choice.kernel->name, "' asks.");
  const auto rival = std::ranges::find_if(decision.candidates, [&](const FormCandidate& each) {
    return (each.settings.form == Form::kDense) != (form == Form::kDense);
  });
  if (rival == decision.candidates.end()) return text(what, ": a row's sums do not fit in shared memory.");
  const bool timed = chosen.measured_us && rival->measured_us;
  const double ratio = timed ? *rival->measured_us / *chosen.measured_us : rival->estimated_us / chosen.estimated_us;
  return text(what, ", ", timed ? "timed at " : "estimated at ", std::round(10 * ratio) / 10, " times the speed of ",
              form_name(rival->settings.form), ".");
}

}  // namespace gcnrt::maxk
