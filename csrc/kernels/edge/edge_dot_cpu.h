// SDDMM on the CPU.
#pragma once

#include "common/cpu_dispatch.h"
#include "kernels/edge/edge_dot.h"

namespace gcnrt {

// Writes the results of visits `first` up to `last`.
GCNRT_DECLARE_SIMD(void dot_edges(const EdgeDot& dot, int first, int last))

}  // namespace gcnrt
