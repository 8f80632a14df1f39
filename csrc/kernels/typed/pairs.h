// Checking types, and numbering the distinct (node, type) pairs among a graph's edges.
#pragma once

#include "common/context.h"

namespace gcnrt {

// Copies `count` types as int32, and returns the position of the first that is not below `limit`, or -1. It
// synchronises, except while a CUDA graph is recorded: a bad type then becomes 0, and a later call raises.
int copy_checked_types(const Context& context, const int64_t* types, int count, int limit, int* copy);

// Pairs in rising order of type, and then of node.
struct PairNumbering {
  const int* nodes;
  const int64_t* types;
  Buffer<int> order;    // The edges, by pair.
  Buffer<int> earlier;  // [edges + 1]: how many pairs start before each place in `order`. The last is their count.
};

// Nodes run from -1, which is a skipped edge's, to below `node_count`. Bad types are `copy_checked_types`'s to find.
PairNumbering number_pairs(const Context& context, const int* nodes, const int64_t* types, int edges,
                           int64_t node_count);

// Writes each edge's pair, and `pairs` nodes and types: from the count up to one for each edge, repeating the last.
void write_pairs(const Context& context, const PairNumbering& numbering, int pairs, int64_t* pair_nodes,
                 int64_t* pair_types, int64_t* of_edges);

}  // namespace gcnrt
