// SDDMM: one dot product for each edge, which is the gradient of an aggregation's edge weights.
#pragma once

#include "common/context.h"
#include "common/operands.h"

namespace gcnrt {

// result[e] = target_scale[t] * dot(at_sources[s], at_targets[t]) for each edge e from s to t, and 0 for a skipped one.
struct EdgeDot {
  DType dtype = DType::kFloat32;
  int width = 0;  // At least 1.
  EdgeList edges;
  const int* visits = nullptr;       // A permutation of the edges that brings equal targets together, or null.
  const void* at_sources = nullptr;  // Both contiguous.
  const void* at_targets = nullptr;
  const void* target_scale = nullptr;  // Wide, or null for ones.
  Ties ties;                           // If its inputs are set, only the columns that the edge attained count.
  void* result = nullptr;              // Wide.
};

void edge_dot_cpu(const Context& context, const EdgeDot& dot);
void edge_dot_cuda(const Context& context, const EdgeDot& dot);

}  // namespace gcnrt
