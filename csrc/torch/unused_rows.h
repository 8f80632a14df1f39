// Rows that no edge uses, which must not reach a weight's gradient. See graph/unused_rows.h.
#pragma once

#include "torch/primitives.h"

namespace gcnrt {

// Mends result = left.T @ right in place, where a row that no edge uses has made it NaN. Each row of `left` holds
// `slots` of the direction's rows, from `first_row` on.
void leave_out_unused_rows(const Graph& graph, Direction direction, const at::Tensor& left, const at::Tensor& right,
                           const at::Tensor& result, int64_t first_row = 0, int64_t slots = 1);

}  // namespace gcnrt
