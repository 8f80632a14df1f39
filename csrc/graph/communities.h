// An order of visits that takes a graph community by community, so that the rows of x in use stay in cache.
// Only the schedule changes: features and results keep the caller's numbering.
#pragma once

#include "graph/topology.h"

namespace gcnrt {

struct CommunityOrder {
  Buffer<int> rows;     // A permutation of the nodes.
  Histogram distances;  // Of a sample of the edges, counted in visits.
};

// For a square graph. The result depends on the graph alone, on either device. Synchronises.
CommunityOrder find_communities(const Context& context, const Csr& csr);

}  // namespace gcnrt
