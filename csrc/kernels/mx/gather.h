// Aggregation that gathers low-precision rows and sums them in float32. The operands' x is codes or bfloat16, packed,
// and their y is float32.
#pragma once

#include "kernels/mx/format.h"
#include "kernels/sag/groups.h"
#include "kernels/spmm_tc/spmm_tc.h"

namespace gcnrt::mx {

struct LowPrecisionRows {
  Format format;                  // Each row has float32 scales of its own.
  const float* scales = nullptr;  // Null for bfloat16.
};

// One lane's sums, a batch with its scales, and bookkeeping.
constexpr int registers_for_gather(int in_flight) { return in_flight <= 4 ? 64 : 96; }

// Each scale times its row's factor.
Buffer<float> scales_times(const Context& context, const LowPrecisionRows& rows, const Operands& operands,
                           const void* factors);

// As sag does, or as spmm does if `groups` is null. Edges use `edge_scales`, and self-loops the rows' own.
void gather_cuda(const Context& context, const SparseRows& matrix, const Groups* groups, const LowPrecisionRows& rows,
                 const float* edge_scales, const Operands& operands, const Settings& settings);

// As spmm_tc does. The rows' scales are part of the tiles' column scale and of the self weight.
void gather_tiles_cuda(const Context& context, const TileView& tiles, const TilePlan& plan, Element element,
                       const Operands& operands, const Settings& settings);

}  // namespace gcnrt::mx
