// A sample as its user gets it: each array holds type after type, or relation after relation.
#pragma once

#include "kernels/sample/neighbours.h"

namespace gcnrt::sampling {

// Where each type or relation starts, and then the total.
struct ResultLayout {
  ResultLayout(const Population& population, const Counts& counts);

  std::vector<int64_t> nodes{0}, edges{0};
  std::vector<int64_t> indptr{0};  // A relation's covers all its targets but those that the last hop found.
};

struct ResultArrays {
  int64_t* node_ids;
  int64_t* owners;  // Null unless the samples are disjoint.
  int64_t* edge_ids;
  int64_t* edge_index;  // For each relation its sources, and then its targets.
  int* ends;            // The same.
  int* indptr;
};

void write_result(const Context& context, const Population& population, const Sample& sample,
                  const ResultLayout& layout, const ResultArrays& arrays);

// Whether each edge is the one that its id names in its relation's list. Synchronises.
bool result_matches(const Context& context, const Population& population, const ResultLayout& layout,
                    const ResultArrays& arrays, const std::vector<RawEdges>& lists);

}  // namespace gcnrt::sampling
