// The CPU loop that spmm and sag share: each row, or group of a row's edges, pulls its neighbours' features.
#pragma once

#include "common/cpu_dispatch.h"
#include "common/operands.h"
#include "sag/groups.h"

namespace gcnrt {

struct Pull {
  SparseRows matrix;
  Operands operands;
  const Group* groups = nullptr;  // Null for one group a row.
  int group_size = 0;
  void* partials = nullptr;  // Wide: [slots, width].
};

// Each takes a range of the groups.
struct PullKernels {
  void (*reduce)(const Pull& pull, int first, int last);  // Writes whole rows to y, and parts to their slots.
  void (*join)(const Pull& pull, int first, int last);    // Writes the split rows whose first parts are in the range.
};

GCNRT_DECLARE_SIMD(PullKernels pull_kernels(const Operands& operands))

}  // namespace gcnrt
