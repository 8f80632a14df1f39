// The cost model. A kernel puts loads on a few resources, and takes about as long as the busiest of them.
#pragma once

#include <vector>

#include "kernels/family/request.h"

namespace gcnrt {

// Fixed time adds up. The other resources work side by side.
enum Resource { kFixed, kMemory, kL2, kIssue, kLatency, kTail, kResources };

// Turns a load into microseconds on one resource. benchmarks/cost_model/fit.py finds every family's terms, and fits and
// rewrites their coefficients.
struct Term {
  const char* name;
  Resource resource;
  double coefficient;
};

// A line of the bill for one aggregation. Its kernels run one after another, as phases.
struct Charge {
  int phase;
  const Term* term;
  double load;
};

using Charges = std::vector<Charge>;

// A GPU kernel's loads. Bytes are counted in microseconds of the device's memory bandwidth and work in cycles of one
// multiprocessor, so that the fit carries over to other GPUs.
class Bill {
 public:
  static constexpr double kSectorBytes = 32, kEdgeBytes = 8;

  // It starts with the copy that packs x, if the settings need one. `charges`, unless null, gets each line.
  Bill(const Problem& problem, const Settings& settings, Charges* charges);

  void add(const Term& term, double load);
  void add_bytes(const Term& term, double bytes) { add(term, bytes / problem.device.memory_bytes_per_us); }
  void add_cycles(const Term& term, double cycles) {
    add(term, cycles / (problem.device.processors * problem.device.cycles_per_us));
  }
  void add_copy(double rows, double passes);

  // Returns the time so far.
  double end_phase();

  // The share of `edges` that miss a cache of this size when `slice` bytes of each row are in use.
  double misses(double cache_bytes, double slice, double edges) const;
  double streamed_bytes() const;

  const Problem& problem;
  const Settings& settings;
  const double row_bytes, result_bytes;  // Of a row of x, and of y.
  double cold;                           // From 0, if all that a call touches stays in L2 between calls, to 1.

 private:
  Charges* charges_;
  std::array<double, kResources> busy_{};
  double total_us_ = 0;
  int phase_ = 0;
};

// The CPU's model, in nanoseconds on one thread: an edge, and a whole sum.
double cpu_edge_ns(const Problem& problem, const Settings& settings);
double cpu_sum_ns(const Problem& problem, const Settings& settings);

inline constexpr double kCpuThreads =
    16;  // Assumed, so that the choice and the rounding are the same on every machine.

}  // namespace gcnrt
