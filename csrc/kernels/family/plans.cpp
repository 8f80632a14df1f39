#include "kernels/family/plans.h"

#include "graph/communities.h"
#include "graph/ready.h"
#include "kernels/family/workload.h"
#include "kernels/spmm_tc/tiles.h"

namespace gcnrt {
namespace {

// Measurements are small and dear, so they outlast the autotuning that asks for them.
Context for_keeps(Context context) {
  context.autotuning = false;
  return context;
}

std::shared_ptr<const CommunityOrder> communities(const Context& context, Topology& topology, Direction side) {
  return topology.memo().get<CommunityOrder>(for_keeps(context), {side},
                                             [&] { return find_communities(context, *topology.csr(context, side)); });
}

void add_census(const Context& context, Topology& topology, Direction side, bool by_community, Locality& locality) {
  locality.has_census = true;
  locality.census = *topology.memo().get<Census>(for_keeps(context), {side, by_community}, [&] {
    return take_census(context, *topology.csr(context, side), topology.columns(side),
                       visiting_order(context, topology, side, by_community));
  });
}

// An adopted graph's histogram is an estimate, which bounds nothing.
GroupCounts most_groups(const Topology& topology, Direction side, int group_size) {
  GraphStats stats = topology.stats(side);
  if (const ReadyEdges* const ready = topology.ready()) {
    stats.measured = ready->sides[side].most_degree.value_or(stats.edges) <= group_size;
  }
  return group_bounds(stats, group_size);
}

}  // namespace

Buffer<int> visiting_order(const Context& context, Topology& topology, Direction side, bool by_community) {
  return by_community ? communities(context, topology, side)->rows : Buffer<int>{};
}

bool has_communities(const Context& context, Topology& topology, Direction side) {
  return topology.memo().peek<CommunityOrder>(context, {side}) != nullptr;
}

GraphStats measure(const Context& context, Topology& topology, Direction side, Extras extras) {
  GraphStats stats = topology.stats(side);
  if (!stats.measured) return stats;
  if (extras.tiles) add_census(context, topology, side, false, stats.natural);
  if (extras.communities && stats.rows == stats.columns && stats.edges > 0) {
    stats.by_community.known = true;
    stats.by_community.distances = communities(context, topology, side)->distances;
    if (extras.tiles) add_census(context, topology, side, true, stats.by_community);
  }
  return stats;
}

std::shared_ptr<const Groups> groups_for(const Context& context, Topology& topology, Direction side,
                                         const Settings& settings) {
  const Memo::Key key{0, side, settings.group_size, settings.by_community, settings.by_length};
  return topology.memo().get<Groups>(context, key, [&] {
    const Buffer<int> order = visiting_order(context, topology, side, settings.by_community);
    return build_groups(
        context, {topology.csr(context, side)->indptr.data(), order.data(), topology.rows(side), settings.group_size,
                  settings.by_length, most_groups(topology, side, settings.group_size)});
  });
}

}  // namespace gcnrt
