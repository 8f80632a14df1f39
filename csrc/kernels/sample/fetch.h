// Lets the GPU pick rows out of pinned host memory, so that no CPU thread copies them first.
#pragma once

#include "common/context.h"

namespace gcnrt {

struct Fetch {
  const void* table;  // Contiguous, and readable from the context's device.
  int64_t row_bytes;
  const int64_t* ids;  // All in range.
  int64_t count;
  void* rows;  // Contiguous and aligned.
};

void fetch_rows(const Context& context, const Fetch& fetch);

}  // namespace gcnrt
