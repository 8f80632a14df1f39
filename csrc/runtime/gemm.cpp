#include "runtime/gemm.h"

#include <bit>

#include "runtime/autotuner.h"

namespace gcnrt::dense {
namespace {

constexpr Payback kPayback{.autotuning_us = 3};  // Each call counts as 1.
constexpr Payback kAtOnce{.autotuning_us = 0};
constexpr size_t kMostSizes = 256;
constexpr TimingEffort kEffort{.budget_us = 100, .least_repeats = 2};
constexpr double kWorthLeaving = 1.02;  // We must beat cuBLAS by this much.

struct Store {
  std::mutex mutex;
  std::shared_ptr<const ProfileSource> source;
  std::map<int, std::shared_ptr<const Profiles>> by_device;
};

Store& store = *new Store;  // Never freed: the source may hold a Python object, and Python ends first.
TuningTable<std::array<int, 8>, Choice> tuning;

// Sizes within an eighth of each other share a verdict, or every mini-batch would be autotuned anew.
int leading_bits(int size) {
  constexpr int kKeptBits = 4;
  const int dropped = std::max<int>(std::bit_width(unsigned(size)) - kKeptBits, 0);
  return size >> dropped << dropped;
}

std::optional<Choice> autotuned(const Context& context, const std::vector<Candidate>& contenders,
                                const PlanRunner& run) {
  std::vector<CandidateOf<std::optional<Plan>>> all(1);  // The first is cuBLAS.
  for (const Candidate& contender : contenders) all.push_back({contender.plan});
  autotune(
      context, all, [&](const Context&, const std::optional<Plan>& plan) { run(plan); }, kEffort);
  const auto is_ours = [](const auto& candidate) { return candidate.settings.has_value(); };
  const auto ours = std::ranges::find_if(all, is_ours), library = std::ranges::find_if_not(all, is_ours);
  if (!ours->measured_us || !library->measured_us) return std::nullopt;
  return Choice{.best = Candidate{*ours->settings, *ours->measured_us},
                .library_us = library->measured_us,
                .uses_library = kWorthLeaving * *ours->measured_us > *library->measured_us,
                .timed = true};
}

}  // namespace

void set_profile_source(ProfileSource source) {
  auto other = std::make_shared<const ProfileSource>(std::move(source));
  const std::scoped_lock lock(store.mutex, tuning.mutex);
  store.source.swap(other);
  store.by_device.clear();
  tuning.states.clear();
}

std::shared_ptr<const Profiles> profiles_of(int device, bool may_measure) {
  std::unique_lock lock(store.mutex);
  if (const auto found = store.by_device.find(device); found != store.by_device.end()) return found->second;
  const auto source = store.source;
  lock.unlock();  // The source takes the GIL.
  const auto profiles = std::make_shared<const Profiles>(source ? (*source)(device, may_measure) : Profiles{});
  const std::lock_guard again(store.mutex);
  return store.by_device.try_emplace(device, profiles).first->second;
}

Choice decide(const Context& context, const Problem& problem, const Device& device, const Profile& profile,
              const PlanRunner& run) {
  const Choice estimate = choose(problem, device, profile);
  if (estimate.is_profiled() && !is_worth_autotuning(problem, device, estimate)) return estimate;
  const bool tall = problem.layout == Layout::kTall;
  const int rows = tall ? leading_bits(problem.rows) : problem.rows;
  const int depth = tall ? problem.depth : leading_bits(problem.depth);
  const std::array key{context.device, int(problem.form), int(problem.layout),  rows, problem.columns,
                       depth,          problem.alignment, int{problem.may_swap}};
  std::unique_lock lock(tuning.mutex);
  if (tuning.states.size() > kMostSizes) {  // Winners outlast counts, unless they fill the table themselves.
    std::erase_if(tuning.states, [](const auto& each) { return !each.second.is_autotuned(); });
    if (tuning.states.size() > kMostSizes / 2) tuning.states.clear();
  }
  TuningState<Choice>& state = tuning.states[key];
  // Without a profile this test takes a search of its own, so its answer is kept.
  if (!state.settled && !estimate.is_profiled() && !is_worth_autotuning(problem, device, estimate))
    state.settle(estimate);
  if (state.settled) return *state.settled;
  if (!run || !state.count_call(context, 1, estimate.is_profiled() ? kPayback : kAtOnce)) return estimate;
  lock.unlock();  // Other threads take the estimate meanwhile, and for good if autotuning fails.
  const Choice verdict = autotuned(context, contenders_for(problem, device, profile), run).value_or(estimate);
  lock.lock();
  tuning.states[key].stage = TuningStage::kAutotuned;  // The table may have been emptied.
  tuning.states[key].settle(verdict);
  return verdict;
}

}  // namespace gcnrt::dense
