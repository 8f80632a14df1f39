// Choosing how to run a GEMM (HyTiS) is a pure function of its sizes, the device and an offline profile.
#pragma once

#include <optional>
#include <string>

#include "common/device.h"
#include "kernels/gemm/schedule.h"

namespace gcnrt::dense {

struct Problem {
  Form form;
  Layout layout;
  int rows, columns, depth;
  int alignment = kPackBytes;  // In bytes, up to 16, of every line of the operands and the result.
  bool may_swap = false;       // A deep GEMM with no bias or scale may be computed as its transpose.

  Problem swapped() const { return {form, layout, columns, rows, depth, alignment, may_swap}; }
};

// Every multiprocessor running tiles of one shape takes launch_us + waves * (tile_us + steps * step_us).
struct MicroKernel {
  Form form;
  Layout layout;
  TileShape shape;
  double launch_us, tile_us, step_us;
};

// The best that cuBLAS was seen to do. It changes kernels with the alignment.
struct LibraryRates {
  Form form;
  Layout layout;
  int alignment;
  double launch_us, products_per_us, bytes_per_us;
};

struct Profile {
  std::vector<MicroKernel> kernels;
  std::vector<LibraryRates> library;
};

// A schedule, less what follows from the sizes.
struct Plan {
  TileShape coarse;
  std::optional<TileShape> fine;  // For the last wave, if that is not full.
  int slices = 1;                 // Of split-K.
  bool swapped = false;
  std::optional<TileOrder> order;  // By default, the one that the traffic model likes best.
  bool stationary = false;         // As in Schedule.
};

struct Candidate {
  Plan plan;
  double estimated_us;
};

struct Choice {
  std::optional<Candidate> best;  // Of our own. There is none if the profile lacks this form.
  std::optional<double> library_us;
  bool uses_library = true;
  bool timed = false;  // Both times are from autotuning.

  bool is_profiled() const { return best && library_us; }
};

// Those that keep the weight in shared memory, with the widest tiles first.
std::vector<Plan> stationary_plans(const Problem& problem, const Device& device);

// Raises for a plan that cannot run. The schedule is of the swapped problem if the plan is.
Schedule schedule_for(const Problem& problem, const Plan& plan, const Device& device, bool portable);

// The search space.
std::vector<Candidate> candidates_for(const Problem& problem, const Device& device, const Profile& profile);

Choice choose(const Problem& problem, const Device& device, const Profile& profile);

// Whether the estimates are missing or too near to be trusted, and then our plans to time beside cuBLAS, best first.
bool is_worth_autotuning(const Problem& problem, const Device& device, const Choice& choice);
std::vector<Candidate> contenders_for(const Problem& problem, const Device& device, const Profile& profile);

std::string reason_for(const Problem& problem, const Choice& choice);

// Rough times from first principles, for a GPU that has no profile.
Profile nominal_profile(const Problem& problem, const Device& device, bool portable);

// The bytes that come into L2 if each wave finds nothing there, but reads what its own tiles share only once.
double wave_traffic(const Schedule& schedule);
TileOrder least_traffic_order(Schedule schedule);

}  // namespace gcnrt::dense
