// Scatter and gather: sag pulls over neighbour groups, and sag_push scatters edge by edge.
#pragma once

#include "common/context.h"
#include "common/operands.h"
#include "common/settings.h"
#include "kernels/sag/groups.h"

namespace gcnrt {

// Writes the rows that `groups` covers. The parts of a split row are combined in a fixed order, so the result is the
// same on every run, in any order of groups and with any number of threads.
void sag_cpu(const Context& context, const SparseRows& matrix, const Groups& groups, const Operands& operands);
void sag_cuda(const Context& context, const SparseRows& matrix, const Groups& groups, const Operands& operands,
              const Settings& settings);

// sums[t] += weights[e] * source_scale[s] * target_scale[t] * x[s] for each edge e from s to t.
struct Push {
  EdgeList edges;
  const void* weights = nullptr;  // These three are Wide, and null for ones.
  const void* source_scale = nullptr;
  const void* target_scale = nullptr;
  void* sums = nullptr;  // Wide and contiguous: [operands.rows, operands.width].
};

// These read only dtype, rows, width and x of the operands. The CPU's result is repeatable; the GPU's is not.
void sag_push_cpu(const Context& context, const Push& push, const Operands& operands);
void sag_push_cuda(const Context& context, const Push& push, const Operands& operands, const Settings& settings);

}  // namespace gcnrt
