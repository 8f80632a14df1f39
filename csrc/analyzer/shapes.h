// The launch shapes worth costing for a problem.
#pragma once

#include "analyzer/analyzer.h"

namespace gcnrt {

inline constexpr int kRegisterFile = 1 << 16;  // Of a multiprocessor.

int registers_for(const Request& request, const RowGroupShape& shape);

// The columns that one lane holds.
int columns_per_lane(const RowGroupShape& shape, const Request& request);

// The shape that every reducer is compiled for, with one sub-warp as wide as the row.
RowGroupShape plain_shape(const Request& request, bool packed);

std::vector<RowGroupShape> row_group_shapes(const Problem& problem, Search search);
std::vector<int> block_sizes(const Problem& problem, Search search);
std::vector<int> group_sizes(const Problem& problem, Search search);

// `wanted`, doubled until the partial sums of split rows fit in 256 MiB or in the size of the result.
int affordable_group_size(const Problem& problem, int wanted);

}  // namespace gcnrt
