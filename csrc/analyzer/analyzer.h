// Choosing a kernel is a pure function: list the candidates, cost each, take the best. It touches no GPU.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/request.h"
#include "common/device.h"
#include "graph/stats.h"

namespace gcnrt {

struct Problem {
  GraphStats graph;
  Request request;
  Device device;
};

enum class Search {
  kQuick,     // A few likely settings: a graph that is seen once must not wait for its choice.
  kThorough,  // Every setting worth a timed trial.
};

struct Candidate {
  Settings settings;
  double estimated_us = 0;
  double preparation_us = 0;  // Estimated, from the bare edge list.
  std::optional<double> measured_us;
  bool repeatable = true;  // The same bits on every run.
};

// Fastest first, and never empty: a forced kernel that cannot serve raises ValueError, saying why.
std::vector<Candidate> rank(const Problem& problem, Search search);

// Leaves the first candidate of each kernel.
void keep_best_of_each_kernel(std::vector<Candidate>& ranked);

enum class Basis {
  kEstimate,
  kTrials,
  kSeenOnce,  // A faster kernel's preparation has not been earned yet.
};

struct Decision {
  Problem problem;
  std::vector<Candidate> candidates;  // One for each kernel that could serve. The first is the choice.
  Basis basis = Basis::kEstimate;

  const Candidate& chosen() const { return candidates.front(); }
};

// One sentence for a person.
std::string reason(const Decision& decision);

// A candidate's settings in a few words.
std::string describe(const Settings& settings, const Device& device);

}  // namespace gcnrt
