// Fills the buffers of a replay, clears their padding, or pads an edge list, each in one launch.
#pragma once

#include <span>

#include "common/context.h"
#include "graph/survey.h"

namespace gcnrt {

// [runs, units] to the leading corner of [runs, padded_units]. The rest stays as it is.
struct CornerCopy {
  const void* from;
  void* to;
  int64_t runs, units, padded_units;
  int unit_bytes;  // 1, 2, 4, 8 or 16.
};

// `numbers` are on the host, and travel to `on_device` as the kernel's arguments.
void copy_corners(const Context& context, std::span<const CornerCopy> copies, std::span<const int64_t> numbers,
                  int64_t* on_device);

// Fills with zeros the rows from `*real_rows` on, which is on the device.
void clear_padding(const Context& context, std::byte* matrix, int64_t rows, int64_t row_bytes,
                   const int64_t* real_rows);

// An edge list of which only the device knows how much is real.
struct PaddedEdges {
  RawEdges raw;
  bool flip;            // Row 1 of `raw` holds the sources.
  bool wraps[2];        // Whether a negative source, or target, counts from the end.
  int64_t nodes[2];     // The sources and the targets, with their padding.
  const int64_t* real;  // The sources, the targets and the edges, without it.
  int* ends;            // [2, raw.count]
  int64_t* is_bad;      // Set if a real edge has an id that is no real node's. If null, that id becomes -1.
};

// Padding edges are spread evenly over a side's padding nodes, if it has any.
void pad_edges(const Context& context, const PaddedEdges& edges);

}  // namespace gcnrt
