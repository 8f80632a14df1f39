// The plan of the launch that joins split rows.
#pragma once

#include "kernels/edge_pass/edge_pass.h"

namespace gcnrt {

struct SplitRows {
  Buffer<SplitRow> by_slot;  // As Traversal::split_rows.
};

SplitRows find_split_rows(const Context& context, const int* indptr, const Groups& groups);

}  // namespace gcnrt
