// Running an SpMM of sparse features, and deciding how. Preparation is amortised, as in decide.h:
//
//   the best estimate -> communities and a count of windows -> autotuning
#pragma once

#include "runtime/structure.h"

namespace gcnrt::maxk {

// Forward, `dense` is the result. Backward, which is the matrix's direction, the values are. See
// kernels/maxk/aggregation.h.
struct SparseCall {
  Matrix matrix;
  Cbsr sparse;
  void* dense = nullptr;
  Epilogue epilogue;  // Forward only. The matrix supplies its row scale and self weight.
  Request request;    // For the dense form.

  SparseRequest sparse_request() const { return {request, sparse.k, matrix.direction == kBackward}; }
  Matrix forward() const { return {matrix.structure, matrix.weighting, kForward}; }
};

// Once the plan exists, this allocates, launches and never synchronises.
void run(const Context& context, const SparseCall& call, const FormSettings& settings);

// For a call that is about to run, which this counts. It may overwrite the call's result.
std::shared_ptr<const FormDecision> decide(const Context& context, const SparseCall& call);

// What is settled so far. It counts nothing, and reads none of the call's arrays.
std::shared_ptr<const FormDecision> explain(const Context& context, const SparseCall& call);

// With `thorough`, communities and windows are measured, which synchronises.
SparseProblem problem_of(const Context& context, const SparseCall& call, bool thorough);

}  // namespace gcnrt::maxk
