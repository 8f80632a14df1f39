// Lets the GPU pick rows out of pinned host memory, so that no CPU thread copies them first.
#pragma once

#include "common/context.h"

namespace gcnrt {

struct Fetch {
  const void* table;  // Contiguous, and readable from the context's device.
  int64_t table_rows, row_bytes;
  const int64_t* ids;  // All in range.
  int64_t count;
  void* rows;  // Contiguous and aligned.
  // Copies of some rows, also contiguous and aligned, and where each row of the table is among them, or -1. Or nulls.
  const void* cache;
  const int* slots;
};

void fetch_rows(const Context& context, const Fetch& fetch);

}  // namespace gcnrt
