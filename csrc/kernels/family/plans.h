// The measurements and plans that families share, built when first needed and kept by the graph.
#pragma once

#include "common/settings.h"
#include "graph/topology.h"
#include "kernels/sag/groups.h"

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

std::shared_ptr<const Groups> groups_for(const Context& context, Topology& topology, Direction side,
                                         const Settings& settings);

}  // namespace gcnrt
