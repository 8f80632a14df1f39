// Choosing a kernel is a pure function: list the candidates, cost each, take the best. It touches no GPU.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/family/request.h"

namespace gcnrt {

template <class KernelSettings>
struct CandidateOf {
  KernelSettings settings;
  double estimated_us = 0;
  double preparation_us = 0;  // Estimated, from the bare edge list.
  std::optional<double> measured_us = std::nullopt;
  bool repeatable = true;  // The same bits on every run.
};

template <class KernelProblem, class KernelSettings>
struct DecisionOf {
  KernelProblem problem;
  std::vector<CandidateOf<KernelSettings>> candidates;  // The first is the choice.
  bool is_interim = false;  // The second is faster, but its preparation is not amortised yet.

  const CandidateOf<KernelSettings>& chosen() const { return candidates.front(); }
};

using Candidate = CandidateOf<Settings>;
using Decision = DecisionOf<Problem, Settings>;  // With one candidate for each kernel that could serve.

// Fastest first, and never empty: a forced kernel that cannot serve raises ValueError, saying why.
std::vector<Candidate> rank(const Problem& problem, Search search);

// Leaves the first candidate of each kernel.
void keep_best_of_each_kernel(std::vector<Candidate>& ranked);

// Whether a count of the graph's tiles would add candidates.
bool would_use_census(const Problem& problem);

// Building the kernel's plan from the bare edge list.
double preparation_us(const Problem& problem, const Settings& settings);

// What the host spends on one more allocation and launch.
inline constexpr double kGpuStepUs = 6;

// One sentence for a person.
std::string reason(const Decision& decision);

}  // namespace gcnrt
