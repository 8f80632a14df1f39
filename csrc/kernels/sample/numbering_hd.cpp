#include "common/for_each.h"
#include "kernels/sample/claims.h"
#include "kernels/sample/frontier.h"

namespace gcnrt::sampling {
namespace {

// A known node claims itself by its place, and an edge claims its source after all of those. So the lowest claim to a
// node is its first appearance.
struct OwnerOfClaim {
  const int *owners, *targets;
  int known_room;

  GCNRT_HD int operator()(int claim) const {
    return owners ? owners[claim < known_room ? claim : targets[claim - known_room]] : 0;
  }
};

// Relations come in the order of their source types, and so do the nodes that they find.
GCNRT_HD int end_of_edges_from(const Frontier& frontier, const int* edge_starts, int type) {
  int relation = 0;
  while (relation < frontier.relation_count && frontier.relations[relation].source_type <= type) ++relation;
  return edge_starts[relation];
}

}  // namespace

NodeList number_sources(const Context& context, const Population& population, const Frontier& frontier,
                        const NodeList& known, const Hop& hop) {
  const int known_room = known.nodes.size(), room = hop.sources.size(), types = frontier.type_count;
  const int most_nodes = frontier.owners ? INT32_MAX : population.first_nodes().back();
  const auto table = zeros<uint64_t>(context, Claims::cells_for(lesser(known_room + room, most_nodes)));
  const Claims claims(table.data(), table.size());
  const OwnerOfClaim owner_of{frontier.owners, hop.targets.data(), known_room};
  const int *const edge_starts = hop.edge_starts.data(), *const edges = edge_starts + frontier.relation_count;
  int* const sources = hop.sources.data();  // In turn the node, its cell and its place.
  for_each(context, known_room + room, [=] GCNRT_HD(int64_t claim) {
    const int edge = claim - known_room;
    if (claim < frontier.known_nodes()) claims.make(frontier.nodes[claim], claim, owner_of);
    if (edge >= 0 && edge < *edges) sources[edge] = claims.make(sources[edge], claim, owner_of);
  });

  const Buffer<int> new_before = offsets_of<int>(context, room, [=] GCNRT_HD(int64_t edge) {
    return edge < *edges && claims.lowest(sources[edge]) == known_room + edge;
  });
  NodeList all{{context, known_room + lesser(room, most_nodes)}, {}};
  if (frontier.owners) all.owners = {context, all.nodes.size()};
  const int* const ranks = new_before.data();
  int *const nodes = all.nodes.data(), *const owners = all.owners.data();
  for_each(context, std::max(known_room + room, types), [=] GCNRT_HD(int64_t claim) {
    const int known_nodes = frontier.known_nodes(), edge = claim - known_room;
    const auto list = [&](int place, int node) {
      nodes[place] = node;
      if (owners) owners[place] = owner_of(claim);
    };
    if (claim < types) {
      frontier.node_starts[types + claim + 1] = known_nodes + ranks[end_of_edges_from(frontier, edge_starts, claim)];
    }
    if (claim < known_nodes) list(claim, frontier.nodes[claim]);
    if (edge < 0 || edge >= *edges) return;
    const int cell = sources[edge], lowest = claims.lowest(cell);
    sources[edge] = lowest < known_room ? lowest : known_nodes + ranks[lowest - known_room];
    if (lowest == claim) list(sources[edge], claims.node(cell));
  });
  return all;
}

Hop keep_known_sources(const Context& context, const Frontier& frontier, const NodeList& known, const Hop& hop) {
  const int known_room = known.nodes.size(), room = hop.sources.size(), types = frontier.type_count;
  const auto table = zeros<uint64_t>(context, Claims::cells_for(known_room));
  const Claims claims(table.data(), table.size());
  const OwnerOfClaim owner_of{frontier.owners, hop.targets.data(), known_room};
  for_each(context, std::max(known_room, types), [=] GCNRT_HD(int64_t claim) {
    if (claim < frontier.known_nodes()) claims.make(frontier.nodes[claim], claim, owner_of);
    if (claim < types) frontier.node_starts[types + claim + 1] = frontier.known_nodes();
  });

  int *const sources = hop.sources.data(), *const edge_starts = hop.edge_starts.data();
  const Buffer<int> kept_before = offsets_of<int>(context, room, [=] GCNRT_HD(int64_t edge) {
    if (edge >= edge_starts[frontier.relation_count]) return false;
    sources[edge] = claims.lowest_on(sources[edge], owner_of(known_room + edge), owner_of);
    return sources[edge] != Claims::kUnclaimed;
  });
  const int count = last_of(context, kept_before);
  const Hop kept{hop.row_starts, hop.edge_starts, hop.offsets, {context, count}, {context, count}, {context, count}};
  const int *const ranks = kept_before.data(), *const positions = hop.positions.data(),
                   *const targets = hop.targets.data();
  int *const new_positions = kept.positions.data(), *const new_sources = kept.sources.data();
  int* const new_targets = kept.targets.data();
  int64_t* const offsets = hop.offsets.data();
  const int64_t rows = hop.offsets.size(), relations = hop.edge_starts.size();
  for_each(context, std::max<int64_t>({room, rows, relations}), [=] GCNRT_HD(int64_t i) {
    if (i < rows) offsets[i] = ranks[offsets[i]];
    if (i < relations) edge_starts[i] = ranks[edge_starts[i]];
    if (i >= room || ranks[i] == ranks[i + 1]) return;
    new_positions[ranks[i]] = positions[i];
    new_sources[ranks[i]] = sources[i];
    new_targets[ranks[i]] = targets[i];
  });
  return kept;
}

}  // namespace gcnrt::sampling
