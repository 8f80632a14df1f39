// Random walks, with node2vec's bias (Grover and Leskovec, 2016).
#pragma once

#include "kernels/sample/population.h"

namespace gcnrt::sampling {

struct Walks {
  const int64_t* starts;
  int64_t count;
  int steps;
  double p, q;  // A step back has weight 1 / p, a step to a neighbour of the last node 1, and any other 1 / q.
  uint64_t key;
  int64_t* nodes;  // [count, steps + 1]
};

// A step goes from a row to one of its sources, which are in order (RowOrder::kBySource). A walk stays at a node that
// has none. Synchronises, and raises IndexError for a start that is no node.
void random_walks(const Context& context, const Population& population, const Walks& walks);

}  // namespace gcnrt::sampling
