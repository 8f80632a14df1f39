// When to make do, when to take the analyzer's word, and when to buy more. Preparation is amortised: each step is
// bought once the time that it would have saved so far covers its cost.
//
//   the interim kernel -> the CSR and the best estimate -> communities and a count of tiles -> autotuning
#pragma once

#include "kernels/family/plans.h"
#include "runtime/run.h"

namespace gcnrt {

// For a call that is about to run, which this counts.
std::shared_ptr<const Decision> decide(const Context& context, const Matrix& matrix, const Request& request,
                                       const Runner& run);

// Makes this the thread's last decision, and begins a span whose name holds all that a profiler needs to know of the
// call, as words that gcnrt/profiling parses. `tensor_bytes` is of the operands and the result, where the request does
// not imply them.
[[nodiscard]] std::shared_ptr<void> announce(const Context& context, std::shared_ptr<const Decision> decision,
                                             Direction direction, int64_t tensor_bytes = 0);

// Decides, announces and runs.
void decide_and_run(const Context& context, const Matrix& matrix, const Request& request, const Runner& run,
                    int64_t tensor_bytes = 0);

// The Decision of this thread's latest primitive that had any work.
std::shared_ptr<const Decision> last_decision();

// What a graph that is reused settles on, as far as is known now. Counts nothing.
std::shared_ptr<const Decision> explain(const Context& context, const Matrix& matrix, const Request& request);

// Times the candidates whose estimates are close, and then the leader's neighbours.
Decision autotuned(const Context& context, const Problem& problem, const Runner& run);

// Buys now what reuse would amortise.
void optimize(const Context& context, const Matrix& matrix, const Request& request);

}  // namespace gcnrt
