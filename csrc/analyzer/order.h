// Whether a layer aggregates before or after its linear map. Nothing else decides that.
#pragma once

#include <cstdint>

namespace gcnrt {

// reduce(A, x) @ weight.T. The counts are zero where they are unknown, or may differ between the ranks of one call.
struct ConvShape {
  int64_t width_in = 0, width_out = 0;
  bool wants_grad_x = false;
  int64_t sources = 0, targets = 0, edges = 0;
};

bool aggregates_first(const ConvShape& shape);

}  // namespace gcnrt
