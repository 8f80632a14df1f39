// Several checked graphs as one, with its CSR. Their rows are merged, so nothing is sorted, checked or waited for.
#pragma once

#include <vector>

#include "graph/ready.h"
#include "graph/topology.h"

namespace gcnrt {

// Source s becomes first_source + s * stride, and target t becomes first_target + t. Two parts have the same first
// target, or no target in common.
struct JoinedPart {
  Topology* graph;  // Null stands for an edge from each of `nodes` nodes to itself.
  int nodes, first_source, stride, first_target;
  int label;
};

// For each edge: its part's label, and how many edges its target has within that part.
struct JoinedEdgeFacts {
  int *labels, *degrees;
};

// The forward CSR's offsets, which may stop after the last row that has an edge.
Buffer<int> filled_offsets(const Context& context, Topology& graph);

int64_t edge_count(const std::vector<JoinedPart>& parts);

// The edges come part after part, each in its own order.
ReadyEdges join(const Context& context, const std::vector<JoinedPart>& parts, int sources, int targets,
                JoinedEdgeFacts facts);

}  // namespace gcnrt
