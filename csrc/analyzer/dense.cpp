#include "analyzer/dense.h"

#include <algorithm>
#include <cmath>

#include "common/errors.h"

namespace gcnrt::dense {
namespace {

// These are set by benchmarks/dense.py --candidates.
constexpr double kStreamedShare = 0.9;     // Of the memory's peak rate.
constexpr double kRaggedStoreCost = 2;     // Of a result whose rows are not whole packs, against one whose rows are.
constexpr double kAddSlicesUs = 2.5;       // The launch that split-K adds to a tall GEMM.
constexpr double kThroughputSlack = 1.35;  // A coarse tile is at most this much slower than the best, for each output.
constexpr double kWinningShare = 0.9;      // Of cuBLAS's estimate, which ours must be under, since both are rough.
constexpr double kHostBoundUs = 10;        // Below this, our extra launch costs the host more than the GPU saves.
constexpr double kCloseRatio = 1.5;        // Between estimates that either side may win.
constexpr int kFewestStepsInSlice = 2;
constexpr size_t kMostContenders = 3, kMostRoughContenders = 6;

double moved_bytes(const Problem& problem, double store_cost = 1) {
  const double rows = problem.rows, columns = problem.columns;
  return ((rows + columns) * problem.depth + store_cost * rows * columns) * element_bytes(problem.form);
}

// Two limits that mostly overlap.
double overlapped(double a, double b) { return std::sqrt(std::sqrt(a * a * a * a + b * b * b * b)); }

// The plans of one problem, as it stands or swapped.
class Search {
 public:
  Search(const Problem& problem, bool swapped, const Device& device, const Profile& profile)
      : problem_(problem),
        swapped_(swapped),
        processors_(device.processors),
        steps_(ceil_div(problem.depth, step_depth(problem.form))),
        bytes_per_us_(kStreamedShare * device.memory_bytes_per_us) {
    for (const MicroKernel& kernel : profile.kernels)
      if (kernel.form == problem.form && kernel.layout == problem.layout) kernels_.push_back(&kernel);
  }

  void propose(std::vector<Candidate>& candidates) const {
    double least_work = INFINITY;
    for (const MicroKernel* kernel : kernels_) least_work = std::min(least_work, work_us(*kernel));
    for (const MicroKernel* coarse : kernels_) {
      const int64_t tiles = tiles_of(*coarse);
      if (tiles > 2 * processors_ && work_us(*coarse) > kThroughputSlack * least_work) continue;
      const int slices = std::min<int64_t>(processors_ / tiles, steps_ / kFewestStepsInSlice);
      if (slices > 1) candidates.push_back(candidate(*coarse, *coarse, slices));
      candidates.push_back(candidate(*coarse, *coarse, 1));
      if (!is_tall() || tiles < processors_ || tiles % processors_ == 0) continue;
      if (const MicroKernel* fine = quickest_for_last_wave(*coarse); fine != coarse)
        candidates.push_back(candidate(*coarse, *fine, 1));
    }
  }

 private:
  bool is_tall() const { return problem_.layout == Layout::kTall; }

  int64_t tiles_of(const MicroKernel& kernel) const {
    return int64_t{ceil_div(problem_.rows, kernel.shape.rows)} * ceil_div(problem_.columns, kernel.shape.columns);
  }

  double wave_us(const MicroKernel& kernel, int slices = 1) const {
    return kernel.tile_us + ceil_div(steps_, slices) * kernel.step_us;
  }

  double work_us(const MicroKernel& kernel) const { return tiles_of(kernel) * wave_us(kernel); }

  double last_wave_us(const MicroKernel& coarse, const MicroKernel& fine, int slices = 1) const {
    const int parts = coarse.shape.rows / fine.shape.rows * (coarse.shape.columns / fine.shape.columns);
    return ceil_div(tiles_of(coarse) * slices % processors_ * parts, processors_) * wave_us(fine, slices);
  }

  const MicroKernel* quickest_for_last_wave(const MicroKernel& coarse) const {
    const MicroKernel* best = &coarse;
    for (const MicroKernel* fine : kernels_) {
      const bool fits = fine->shape.rows <= coarse.shape.rows && fine->shape.columns <= coarse.shape.columns;
      if (fits && last_wave_us(coarse, *fine) < last_wave_us(coarse, *best)) best = fine;
    }
    return best;
  }

  Candidate candidate(const MicroKernel& coarse, const MicroKernel& fine, int slices) const {
    const double waves_us =
        tiles_of(coarse) * slices / processors_ * wave_us(coarse, slices) + last_wave_us(coarse, fine, slices);
    const bool ragged = is_tall() && slices == 1 && problem_.columns * element_bytes(problem_.form) % kPackBytes != 0;
    const double memory_us = moved_bytes(problem_, ragged ? kRaggedStoreCost : 1) / bytes_per_us_;
    double us = coarse.launch_us + overlapped(waves_us, memory_us);
    if (is_tall())
      us += double(steps_) * problem_.columns * (kStepBytes + packed_column_bytes(problem_.form)) / bytes_per_us_;
    if (is_tall() && slices > 1)
      us += kAddSlicesUs + 2.0 * slices * problem_.rows * problem_.columns * sizeof(float) / bytes_per_us_;
    if (!is_tall() && slices == 1) us += 2.0 * problem_.rows * problem_.columns * sizeof(float) / bytes_per_us_;
    return {{coarse.shape, &fine == &coarse ? std::nullopt : std::optional(fine.shape), slices, swapped_, std::nullopt},
            us};
  }

  Problem problem_;
  bool swapped_;
  int processors_, steps_;
  double bytes_per_us_;
  std::vector<const MicroKernel*> kernels_;
};

// It waits for the weight and its first tile, and is then bound by memory, or by a multiprocessor's tiles.
double stationary_us(const Problem& problem, const Plan& plan, const Device& device) {
  constexpr double kLaunchUs = 3.5, kProductsPerCycle = 2048, kBytesPerCycle = 40;
  constexpr double kRereadCost = 0.3;  // Of the rows, for each further column of tiles, which mostly finds them in L2.
  const double width = plan.coarse.columns, depth = round_up(problem.depth, step_depth(problem.form));
  const double tiles = ceil_div(problem.rows, kGroupRows) * std::ceil(problem.columns / width);
  const double cycles_per_element = element_bytes(problem.form) / kBytesPerCycle;
  const double tile_cycles =
      kGroupRows * overlapped(width * depth / kProductsPerCycle, (width + depth) * cycles_per_element);
  const double busy_us = std::ceil(tiles / device.processors) * tile_cycles / device.cycles_per_us;
  const double reread = (std::ceil(problem.columns / width) - 1) * problem.rows * depth * element_bytes(problem.form);
  return kLaunchUs + width * depth * cycles_per_element / device.cycles_per_us +
         overlapped(busy_us,
                    (moved_bytes(problem) + kRereadCost * reread) / (kStreamedShare * device.memory_bytes_per_us));
}

std::optional<double> library_us(const Problem& problem, const Profile& profile) {
  for (const LibraryRates& rates : profile.library) {
    if (rates.form != problem.form || rates.layout != problem.layout || rates.alignment != problem.alignment) continue;
    // In float32 it is bound by arithmetic, and so pays for the whole of its tiles.
    const auto tiled = [&](double size) {
      const double tile = problem.form != Form::kFloat32 ? 1 : size > 64 ? 128 : 32;
      return std::ceil(size / tile) * tile;
    };
    const double products = tiled(problem.rows) * tiled(problem.columns) * problem.depth;
    return rates.launch_us + std::max(products / rates.products_per_us, moved_bytes(problem) / rates.bytes_per_us);
  }
  return std::nullopt;
}

}  // namespace

std::vector<Candidate> candidates_for(const Problem& problem, const Device& device, const Profile& profile) {
  std::vector<Candidate> candidates;
  if (device.capability < kAmpere) return candidates;
  Search(problem, false, device, profile).propose(candidates);
  for (const Plan& plan : candidates.empty() ? std::vector<Plan>{} : stationary_plans(problem, device))
    candidates.push_back({plan, stationary_us(problem, plan, device)});
  if (problem.may_swap) Search(problem.swapped(), true, device, profile).propose(candidates);
  return candidates;
}

Choice choose(const Problem& problem, const Device& device, const Profile& profile) {
  Choice choice{std::nullopt, library_us(problem, profile)};
  const std::vector<Candidate> candidates = candidates_for(problem, device, profile);
  if (!candidates.empty()) choice.best = std::ranges::min(candidates, {}, &Candidate::estimated_us);
  choice.uses_library = !choice.best || !choice.library_us || *choice.library_us < kHostBoundUs ||
                        choice.best->estimated_us > kWinningShare * *choice.library_us;
  return choice;
}

bool is_worth_autotuning(const Problem& problem, const Device& device, const Choice& choice) {
  if (!choice.is_profiled()) {
    const auto ours = choose(problem, device, nominal_profile(problem, device, false)).best;
    return ours && ours->estimated_us >= kHostBoundUs;
  }
  if (*choice.library_us < kHostBoundUs) return false;
  const auto [less, more] = std::minmax(choice.best->estimated_us, *choice.library_us);
  return more < kCloseRatio * less;
}

std::vector<Candidate> contenders_for(const Problem& problem, const Device& device, const Profile& profile) {
  std::vector<Candidate> candidates = candidates_for(problem, device, profile);
  const size_t most = candidates.empty() ? kMostRoughContenders : kMostContenders;
  if (candidates.empty()) candidates = candidates_for(problem, device, nominal_profile(problem, device, false));
  std::ranges::stable_sort(candidates, {}, &Candidate::estimated_us);
  candidates.resize(std::min(candidates.size(), most));
  return candidates;
}

std::string reason_for(const Problem& problem, const Choice& choice) {
  if (choice.timed)
    return choice.uses_library ? "Autotuning found cuBLAS as fast or faster." : "Autotuning found ours faster.";
  if (!choice.is_profiled())
    return "This GPU has no profile from `gcnrt tune`, so a large GEMM is autotuned on first use.";
  if (*choice.library_us < kHostBoundUs) return "The GEMM is so small that launching it is most of its cost.";
  if (choice.uses_library) return "cuBLAS is expected to be about as fast or faster.";
  if (problem.form == Form::kFloat32) return "Split float32 runs on the tensor cores, which cuBLAS's float32 does not.";
  if (problem.alignment < kPackBytes)
    return text("Rows are aligned to only ", problem.alignment, " bytes, which keeps cuBLAS from its best kernels.");
  if (choice.best->plan.stationary) return "The weight stays in shared memory, and is read only once.";
  return "These tiles fill the GPU better than cuBLAS is expected to.";
}

Profile nominal_profile(const Problem& problem, const Device& device, bool portable) {
  constexpr double kLaunchUs = 5, kProductsPerCycle = 1024, kBytesPerCycle = 32, kLatencyCycles = 200;
  const double passes = problem.form == Form::kFloat32 ? 6 : problem.form == Form::kTf32 ? 2 : 1;
  Profile profile;
  for (const TileShape shape : tile_shapes(problem.form, problem.layout, device.capability, portable)) {
    const double outputs = shape.rows * shape.columns;
    const double step_cycles = std::max(outputs * step_depth(problem.form) * passes / kProductsPerCycle,
                                        (shape.rows + shape.columns) * kStepBytes / kBytesPerCycle);
    const double tile_cycles = outputs * element_bytes(problem.form) / kBytesPerCycle;
    profile.kernels.push_back({problem.form, problem.layout, shape, kLaunchUs,
                               (kLatencyCycles + tile_cycles) / device.cycles_per_us,
                               (kLatencyCycles + step_cycles) / device.cycles_per_us});
  }
  return profile;
}

}  // namespace gcnrt::dense
