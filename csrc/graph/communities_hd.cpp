// Label propagation on a sample of each node's neighbours, then twice more on the graph of the clusters found.
// Sorting by each level's labels in turn nests small clusters, which fit L1, inside large ones, which fit L2.
#include "common/for_each.h"
#include "graph/communities.h"
#include "graph/gather.h"

namespace gcnrt {
namespace {

constexpr int kVoters = 32;            // Neighbours that a unit asks in one sweep.
constexpr int kSweeps[] = {20, 8, 8};  // For each level.
constexpr int kClusterLinks = 64;      // Edges to other clusters that are kept for a cluster...
constexpr int kDrawsPerLink = 4;       // ...each the first of this many random edges that leaves it.
constexpr int64_t kDistanceSample = 1 << 16;

// Nodes or clusters, and their neighbours. A negative neighbour is no one.
struct Units {
  const int* indptr;
  const int* indices;
  int count;
};

// The commonest label among some neighbours. A tie goes to the unit's own label, or else by lot.
GCNRT_HD int vote(const Units& units, const int* labels, int unit, int sweep) {
  const int begin = units.indptr[unit], degree = units.indptr[unit + 1] - begin, own = labels[unit];
  const uint64_t lot = scramble(unit, sweep);
  int ballots[kVoters];
  for (int voter = 0; voter < kVoters; ++voter) {
    // Evenly spaced from a random start, so that no neighbour is asked twice.
    const int64_t place = degree <= kVoters ? voter : (int64_t{voter} * degree + uint32_t(lot) % degree) / kVoters;
    const int neighbour = place < degree ? units.indices[begin + place] : -1;
    ballots[voter] = neighbour < 0 || neighbour == unit ? -1 : labels[neighbour];
  }
  int winner = own;
  uint32_t best = 0;
  for (int voter = 0; voter < kVoters; ++voter) {
    if (ballots[voter] < 0) continue;
    uint32_t votes = 0;
    for (int other = 0; other < kVoters; ++other) votes += ballots[other] == ballots[voter];
    const uint32_t luck = (ballots[voter] ^ uint32_t(lot >> 32)) * 0x9e3779b1u >> 9;
    const uint32_t score = votes << 24 | (ballots[voter] == own ? 1u << 23 : luck);
    if (score > best) best = score, winner = ballots[voter];
  }
  return winner;
}

Buffer<int> propagate_labels(const Context& context, Units units, int sweeps) {
  Buffer<int> labels = count_up(context, units.count);
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    const int* const before = labels.data();
    labels = tabulate<int>(context, units.count, [=] GCNRT_HD(int64_t unit) {
      // A quarter sit out, or two neighbours would swap labels for ever.
      return scramble(sweep, unit) % 4 == 0 ? before[unit] : vote(units, before, unit, sweep);
    });
  }
  return labels;
}

// Each node's cluster, numbered in the order of visits, and where each cluster's visits start.
struct Clusters {
  Buffer<int> of_node, starts;
};

Clusters number_clusters(const Context& context, const SortedPairs<int>& by_label) {
  const int *const labels = by_label.keys.data(), *const order = by_label.values.data();
  const int nodes = by_label.keys.size();
  const auto heads = offsets_of<int>(context, nodes + 1, [=] GCNRT_HD(int64_t visit) {
    return visit == 0 || visit == nodes || labels[visit] != labels[visit - 1];
  });
  const Clusters clusters{{context, nodes}, selected(context, heads)};
  const int* const heads_before = heads.data();
  int* const of_node = clusters.of_node.data();
  for_each(context, nodes, [=] GCNRT_HD(int64_t visit) { of_node[order[visit]] = heads_before[visit + 1] - 1; });
  return clusters;
}

// A random sample of the edges between clusters.
Csr link_clusters(const Context& context, Units nodes, const int* order, const Clusters& clusters) {
  const auto edge_offsets = offsets_of<int>(context, nodes.count, [=] GCNRT_HD(int64_t visit) {
    return nodes.indptr[order[visit] + 1] - nodes.indptr[order[visit]];
  });
  const int *const offsets = edge_offsets.data(), *const starts = clusters.starts.data();
  const int* const cluster_of = clusters.of_node.data();
  const int count = clusters.starts.size() - 1;
  const auto link_offsets = offsets_of<int>(context, count, [=] GCNRT_HD(int64_t cluster) {
    return lesser(offsets[starts[cluster + 1]] - offsets[starts[cluster]], kClusterLinks);
  });
  const int* const indptr = link_offsets.data();
  return {link_offsets, tabulate<int>(context, last_of(context, link_offsets), [=] GCNRT_HD(int64_t link) {
            const int cluster = segment_of(indptr, count, link), first = starts[cluster], last = starts[cluster + 1];
            for (int draw = 0; draw < kDrawsPerLink; ++draw) {
              const int edge = offsets[first] + uint32_t(scramble(link, draw)) % (offsets[last] - offsets[first]);
              const int visit = first + segment_of(offsets + first, last - first, edge);
              const int other = cluster_of[nodes.indices[nodes.indptr[order[visit]] + (edge - offsets[visit])]];
              if (other != cluster) return other;
            }
            return -1;
          })};
}

// Hubs first: rows of like length then share a warp, and the densest rows of a community share a window of tiles.
Buffer<int> by_falling_degree(const Context& context, Units nodes) {
  const auto keys = tabulate<int>(context, nodes.count, [=] GCNRT_HD(int64_t node) {
    return kBins - bin_of(nodes.indptr[node + 1] - nodes.indptr[node]);
  });
  return sort_pairs(context, keys.data(), count_up(context, nodes.count).data(), nodes.count, ceil_log2(kBins + 1))
      .values;
}

Histogram sample_distances(const Context& context, Units nodes, int64_t edges, const Buffer<int>& order) {
  const Buffer<int> visits = invert(context, order);
  const int* const visit = visits.data();
  const int64_t samples = lesser(edges, kDistanceSample);
  const auto bins = tabulate<int>(context, samples, [=] GCNRT_HD(int64_t sample) {
    const int position = sample * edges / samples;
    const int distance = visit[segment_of(nodes.indptr, nodes.count, position)] - visit[nodes.indices[position]];
    return bin_of(distance < 0 ? -distance : distance);
  });
  Histogram distances{};
  for (const int bin : download(context, bins)) ++distances[bin];
  return distances;
}

}  // namespace

CommunityOrder find_communities(const Context& context, const Csr& csr) {
  const Units nodes{csr.indptr.data(), csr.indices.data(), csr.rows()};
  Buffer<int> order = by_falling_degree(context, nodes);
  Clusters clusters;
  for (const int sweeps : kSweeps) {
    Buffer<int> labels;
    if (clusters.starts.size() == 0) {
      labels = propagate_labels(context, nodes, sweeps);
    } else {
      const Csr links = link_clusters(context, nodes, order.data(), clusters);
      const Units units{links.indptr.data(), links.indices.data(), links.rows()};
      labels = gather(context, propagate_labels(context, units, sweeps).data(), clusters.of_node);
    }
    const Buffer<int> keys = gather(context, labels.data(), order);
    const auto by_label = sort_pairs(context, keys.data(), order.data(), nodes.count, ceil_log2(nodes.count));
    order = by_label.values;
    clusters = number_clusters(context, by_label);
  }
  return {order, sample_distances(context, nodes, csr.indices.size(), order)};
}

}  // namespace gcnrt
