// What a graph's census implies for a kernel on tiles.
#pragma once

#include "kernels/family/family.h"

namespace gcnrt {

struct TileCounts {
  double columns = 0, edges = 0;
};

TileCounts tile_counts(const Problem& problem, const Settings& settings);

// A share of the rows, each with a share of its edges.
Degrees thinned(const Degrees& degrees, double row_share, double edge_share);

// Each order of visits and each `min_column_edges` that is worth costing.
std::vector<Settings> tile_settings(const Problem& problem);

// For `what_it_does`.
std::string on_tiles(const Problem& problem, const Settings& settings);

}  // namespace gcnrt
