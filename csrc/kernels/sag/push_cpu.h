// sag_push on the CPU: each thread reads every edge, and adds those whose targets it owns. So nothing is atomic, and
// a row's terms are added in the edges' order whatever the number of threads.
#pragma once

#include "common/cpu_dispatch.h"
#include "kernels/sag/sag.h"

namespace gcnrt {

GCNRT_DECLARE_SIMD(void push_to_targets(const Push& push, const Operands& operands, int first, int last))

}  // namespace gcnrt
