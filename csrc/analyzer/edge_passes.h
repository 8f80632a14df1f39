// Candidates, costs and words for the primitives other than aggregation: those that run as passes (see
// kernels/edge_pass/edge_pass.h).
#pragma once

#include "analyzer/analyzer.h"

namespace gcnrt {

// In no order, and never empty: a forced kernel that cannot serve raises ValueError.
std::vector<Candidate> propose_edge_passes(const Problem& problem, Search search);

// What the primitive does with the edges of a row, as a verb phrase that takes "each row" or "rows" as its object.
const char* edge_pass_verb(Primitive primitive);

}  // namespace gcnrt
