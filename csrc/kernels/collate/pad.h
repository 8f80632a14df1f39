// Copies a batch into longer arrays, all in one launch.
#pragma once

#include <span>

#include "common/context.h"

namespace gcnrt {

// [runs, units] to [runs, padded_units].
struct PaddedArray {
  const void* from;
  void* to;
  int64_t runs, units, padded_units;
  int unit_bytes;  // 1, 2, 4, 8 or 16.
  // Other arrays end in zeros. Edges, whose units are their ids, end in loops spread evenly over the padding nodes.
  bool holds_edges;
};

struct RealRows {
  int64_t nodes, edges;
  int64_t padding_nodes;  // At least one.
  int64_t* on_device;     // Where the first two are written.
};

// An edge that leaves the real nodes gets the end -1, which building its Graph reports.
void pad(const Context& context, const RealRows& real, std::span<const PaddedArray> arrays);

}  // namespace gcnrt
