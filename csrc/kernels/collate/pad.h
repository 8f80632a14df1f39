// Pads a batch, or an edge list, in one launch.
#pragma once

#include <span>

#include "common/context.h"
#include "graph/survey.h"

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

// An edge list of which only the device knows how much is real.
struct PaddedEdges {
  RawEdges raw;
  bool flip;            // Row 1 of `raw` holds the sources.
  bool wraps[2];        // Whether a negative source, or target, counts from the end.
  int64_t nodes[2];     // The sources and the targets, with their padding.
  const int64_t* real;  // The sources, the targets and the edges, without it.
  int* ends;            // [2, raw.count]
  int64_t* is_bad;      // Set if a real edge has an id that is no real node's.
};

// Writes ids that are all in range. Padding edges are spread evenly over a side's padding nodes, if it has any.
void pad_edges(const Context& context, const PaddedEdges& edges);

}  // namespace gcnrt
