// Choosing how to multiply a graph with sparse features: a pure function, like the analyzer of dense ones.
#pragma once

#include "analyzer/analyzer.h"
#include "kernels/maxk/settings.h"

namespace gcnrt::maxk {

struct SparseRequest {
  Request dense;  // What the same call would ask for with whole rows.
  int k = 1;
  bool backward = false;

  auto operator<=>(const SparseRequest&) const = default;
};

struct SparseProblem {
  GraphStats by_target;  // The forward matrix.
  GraphStats by_source;  // Its transpose, which only a backward request needs.
  SparseRequest request;
  Device device;

  const GraphStats& graph_for(Form form) const {
    return form == Form::kPull || (form == Form::kDense && request.backward) ? by_source : by_target;
  }
};

using FormCandidate = CandidateOf<FormSettings>;
using FormDecision = DecisionOf<SparseProblem, FormSettings>;

// Fastest first, and never empty. The forced kernel "sag" leaves the sparse forms without atomics, "sag_push" the outer
// products, and any other the dense form; one that cannot serve raises ValueError.
std::vector<FormCandidate> rank(const SparseProblem& problem);

double estimate_us(const SparseProblem& problem, const FormSettings& settings);

const char* form_name(Form form);
std::string reason(const FormDecision& decision);
std::string describe(const FormSettings& settings, const Device& device);

}  // namespace gcnrt::maxk
