#include <numeric>

#include "common/errors.h"
#include "common/for_each.h"
#include "kernels/sample/claims.h"
#include "kernels/sample/draws.h"
#include "kernels/sample/neighbours.h"

namespace gcnrt {
namespace {

constexpr int64_t kMostItems = 2'000'000'000;  // Nodes and edges together, so that each has a claim of its own.

// The nodes whose neighbours one hop samples. Only the device knows how many they are.
struct Frontier {
  const int *indptr, *nodes;
  int* bounds;  // Its first node, the one after its last, and then where the hop notes how far it has got.
  int fanout;
  bool replace;

  GCNRT_HD int first() const { return bounds[0]; }
  GCNRT_HD int end() const { return bounds[1]; }
  GCNRT_HD int start_of(int row) const { return indptr[nodes[first() + row]]; }
  GCNRT_HD int degree(int64_t row) const {
    return row < end() - first() ? indptr[nodes[first() + row] + 1] - start_of(row) : 0;
  }
  GCNRT_HD bool takes_all(int degree) const {
    return fanout == kAllNeighbours || degree == 0 || (!replace && degree <= fanout);
  }
};

// Fills in the positions and the targets. Where a row's picks do not depend on each other, a warp shares them.
void pick_edges(const Context& context, const Frontier& frontier, uint64_t key, int64_t rows, const Hop& hop) {
  const int lanes = context.on_gpu() && (frontier.replace || frontier.fanout == kAllNeighbours) ? kWarpLanes : 1;
  const int shift = ceil_log2(lanes);
  const int64_t* const offsets = hop.offsets.data();
  int *const positions = hop.positions.data(), *const targets = hop.targets.data();
  for_each(context, rows * lanes, [=] GCNRT_HD(int64_t thread) {
    const int row = thread >> shift, first = offsets[row], count = offsets[row + 1] - first;
    if (count == 0) return;
    const int start = frontier.start_of(row), degree = frontier.degree(row), target = frontier.first() + row;
    const bool takes_all = frontier.takes_all(degree);
    const Draws draws(key, target);
    int* const picks = positions + first;
    if (!takes_all && !frontier.replace) draws.distinct(degree, count, picks);
    for (int number = thread & (lanes - 1); number < count; number += lanes) {
      picks[number] = start + (takes_all ? number : frontier.replace ? draws.below(degree, number) : picks[number]);
      targets[first + number] = target;
    }
  });
}

// Numbers the hop's sources, and returns the known nodes followed by the new ones. A known node claims itself by its
// number and an edge claims its source after all of those, so the lowest claim is a node's first appearance.
Buffer<int> number_sources(const Context& context, const Sampling& sampling, const Frontier& frontier, int known_room,
                           const Hop& hop, int* edge_count) {
  const int room = hop.sources.size(), new_room = lesser(room, sampling.nodes);
  const auto table = zeros<uint64_t>(context, Claims::cells_for(lesser(known_room + room, sampling.nodes)));
  const Claims claims(table.data(), table.size());
  const int *const indices = sampling.indices, *const positions = hop.positions.data();
  const int64_t* const edges = hop.offsets.data() + hop.offsets.size() - 1;
  int* const sources = hop.sources.data();  // In turn the node, its cell and its number.
  // Apart from the claims, whose atomics would make a CPU wait for each of these loads in turn.
  for_each(context, room, [=] GCNRT_HD(int64_t edge) {
    if (edge < *edges) sources[edge] = indices[positions[edge]];
  });
  for_each(context, known_room + room, [=] GCNRT_HD(int64_t claim) {
    const int edge = claim - known_room;
    if (claim < frontier.end()) claims.make(frontier.nodes[claim], claim);
    if (edge >= 0 && edge < *edges) sources[edge] = claims.make(sources[edge], claim);
  });

  const Buffer<int> new_before = offsets_of<int>(context, room, [=] GCNRT_HD(int64_t edge) {
    return edge < *edges && claims.lowest(sources[edge]) == known_room + edge;
  });
  const Buffer<int> all_nodes(context, known_room + new_room);
  const int* const ranks = new_before.data();
  int* const nodes = all_nodes.data();
  for_each(context, known_room + room, [=] GCNRT_HD(int64_t claim) {
    if (claim == 0) frontier.bounds[2] = frontier.end() + ranks[room], *edge_count = *edges;
    if (claim < frontier.end()) nodes[claim] = frontier.nodes[claim];
    const int edge = claim - known_room;
    if (edge < 0 || edge >= *edges) return;
    const int cell = sources[edge], lowest = claims.lowest(cell);
    sources[edge] = lowest < known_room ? lowest : frontier.end() + ranks[lowest - known_room];
    if (lowest == claim) nodes[sources[edge]] = claims.node(cell);
  });
  return all_nodes;
}

Buffer<int64_t> count_edges(const Context& context, const Frontier& frontier, int rows) {
  return offsets_of<int64_t>(context, rows, [=] GCNRT_HD(int64_t row) {
    const int degree = frontier.degree(row);
    return frontier.takes_all(degree) ? degree : frontier.fanout;
  });
}

Buffer<int> plant_seeds(const Context& context, const int64_t* seeds, int count, int* bounds) {
  return tabulate<int>(context, count, [=] GCNRT_HD(int64_t i) {
    if (i == 0) bounds[0] = 0, bounds[1] = count;
    return int(seeds[i]);
  });
}

}  // namespace

Sample sample_neighbours(const Context& context, const Sampling& sampling) {
  const int hops = sampling.fanouts.size();
  const Buffer<int> counts(context, hops + 2 + hops);  // Where each hop's nodes start and end, then its edges.
  int *const bounds = counts.data(), *const edge_counts = bounds + hops + 2;
  Sample sample;
  sample.nodes = plant_seeds(context, sampling.seeds, sampling.seed_count, bounds);
  int64_t rows = sampling.seed_count, edges = 0;  // Upper bounds.
  for (int step = 0; step < hops; ++step) {
    const int fanout = sampling.fanouts[step];
    const Frontier frontier{sampling.indptr, sample.nodes.data(), bounds + step, fanout, sampling.replace};
    const Buffer<int64_t> offsets = count_edges(context, frontier, rows);
    const bool is_bounded = fanout != kAllNeighbours && rows * fanout <= sampling.most_uncounted;
    const int64_t room = is_bounded ? rows * fanout : last_of(context, offsets);
    edges += room;
    require(sample.nodes.size() + edges <= kMostItems, "a batch has at most ", kMostItems,
            " nodes and edges, but this one reaches ", edges, " edges in hop ", step + 1,
            "; lower num_neighbors or batch_size");
    const Hop& hop = sample.hops.emplace_back(Hop{offsets, {context, room}, {context, room}, {context, room}});
    pick_edges(context, frontier, scramble(sampling.key), rows, hop);
    sample.nodes = number_sources(context, sampling, frontier, sample.nodes.size(), hop, edge_counts + step);
    rows = lesser<int64_t>(room, sampling.nodes);
  }
  const std::vector<int> found = download(context, counts);
  for (int step = 0; step <= hops; ++step) sample.node_counts.push_back(found[step + 1] - found[step]);
  sample.edge_counts.assign(found.begin() + hops + 2, found.end());
  return sample;
}

void write_sample(const Context& context, const Sampling& sampling, const Sample& sample, const SampleArrays& arrays) {
  const int64_t node_count = std::accumulate(sample.node_counts.begin(), sample.node_counts.end(), 0);
  const int64_t edge_count = std::accumulate(sample.edge_counts.begin(), sample.edge_counts.end(), 0);
  const int *const nodes = sample.nodes.data(), *const edge_order = sampling.edge_order;
  for_each(context, node_count, [=] GCNRT_HD(int64_t node) {
    if (node == 0) arrays.indptr[0] = 0;
    arrays.node_ids[node] = nodes[node];
  });
  int64_t first_row = 0, first_edge = 0;
  for (size_t step = 0; step < sample.hops.size(); ++step) {
    const Hop& hop = sample.hops[step];
    const int rows = sample.node_counts[step], edges = sample.edge_counts[step];
    const int64_t* const offsets = hop.offsets.data();
    const int *const positions = hop.positions.data(), *const sources = hop.sources.data(),
                     *const targets = hop.targets.data();
    for_each(context, std::max(rows, edges), [=] GCNRT_HD(int64_t i) {
      if (i < rows) arrays.indptr[first_row + i + 1] = first_edge + offsets[i + 1];
      if (i >= edges) return;
      const int64_t edge = first_edge + i;
      arrays.edge_ids[edge] = edge_order ? edge_order[positions[i]] : positions[i];
      arrays.edge_index[edge] = arrays.ends[edge] = sources[i];
      arrays.edge_index[edge_count + edge] = arrays.ends[edge_count + edge] = targets[i];
    });
    first_row += rows;
    first_edge += edges;
  }
}

}  // namespace gcnrt
