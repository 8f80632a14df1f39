// A node that no edge uses gets a row of zeros from an aggregation. In a weight's gradient that row meets the node's
// other row, and zero times NaN or infinity would spoil a whole column.
#pragma once

#include "graph/topology.h"

namespace gcnrt {

// False only if every row of this direction is known to have an edge.
bool may_have_unused_rows(const Topology& topology, Direction direction);

struct StridedMatrix {
  void* data;
  int64_t row_stride, column_stride;  // In elements.
};

// result = left.T @ right. Each of left's rows is `slots` rows of the graph, side by side.
struct WeightGradient {
  DType dtype;
  StridedMatrix left, right, result;
  int64_t rows, slots, slot_width, right_width;
  const int* degrees;  // [rows, slots]
};

// Sums each NaN of the result again, over the rows that have an edge. Without a NaN it only reads the result.
void resum_over_used_rows(const Context& context, const WeightGradient& gradient);

}  // namespace gcnrt
