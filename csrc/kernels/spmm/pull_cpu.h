// The CPU loop that spmm and sag share: each row, or group of a row's edges, pulls its neighbours' features.
#pragma once

#include <functional>

#include "common/context.h"
#include "common/cpu_dispatch.h"
#include "common/operands.h"
#include "kernels/sag/groups.h"

namespace gcnrt {

struct Pull {
  SparseRows matrix;
  Operands operands;
  int64_t y_stride = 0;           // In elements.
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

// Calls `run` on pulls that together write every column. There is just one, unless x outgrows the cache and its rows
// are read many times each: then each pull reads a compact copy of a slab of x's columns, which the cache can hold.
// The first is the widest.
void for_each_slab(const Context& context, const SparseRows& matrix, const Operands& operands,
                   const std::function<void(Pull, PullKernels)>& run);

}  // namespace gcnrt
