// Each kernel's plan, built when first needed and kept by the graph.
#pragma once

#include "graph/communities.h"
#include "kernels/cusparse/product.h"
#include "kernels/sag/groups.h"
#include "kernels/spmm_tc/spmm_tc.h"
#include "runtime/structure.h"

namespace gcnrt {

// Empty unless `by_community`.
Buffer<int> visiting_order(const Context& context, Topology& topology, Direction side, bool by_community);

// What to measure beyond the statistics that every graph has.
struct Extras {
  bool communities = false;
  bool tiles = false;
};

bool has_communities(const Context& context, Topology& topology, Direction side);
GraphStats measure(const Context& context, Topology& topology, Direction side, Extras extras);

std::shared_ptr<const Groups> groups_for(const Context& context, const Matrix& matrix, const Settings& settings);

struct HybridPlan {
  std::shared_ptr<const Tiles> tiles;
  std::shared_ptr<const TilePlan> schedule;
  std::shared_ptr<const Groups> remainder;  // Of the rows that the tiles do not finish.
};

// The plan, and the memory that one call on it needs.
struct HybridCall {
  HybridCall(const Context& context, const Matrix& matrix, const Settings& settings, int width, bool narrow);

  HybridPlan plan;
  Buffer<float> sums;
  Bytes values;
  Carry carry;
  TileView view;
};

std::shared_ptr<const CusparseProduct> cusparse_for(const Context& context, const Matrix& matrix,
                                                    const Settings& settings, int width);

}  // namespace gcnrt
