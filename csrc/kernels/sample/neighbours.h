// Neighbour sampling. The nodes of each type are numbered in the order in which they first appear, seeds first. So a
// relation's edges come sorted by target, each hop's follow the last hop's, and the nodes found last have none.
#pragma once

#include "kernels/sample/population.h"

namespace gcnrt::sampling {

inline constexpr int kAllNeighbours = -1;

enum class Replacement {
  kNever,
  kAlways,
  kInLongRows,  // A row with no more edges than the fan-out gives each once.
};

struct Picking {
  Replacement replacement = Replacement::kNever;
  bool latest = false;  // Of the edges that are early enough, only the last are drawn from.
  uint64_t key = 0;
};

struct Seeds {
  const int64_t* nodes;     // Type after type, each in its own numbers. One that repeats is sampled each time.
  std::vector<int> counts;  // Of each type.
  // For disjoint samples, the one that each seed starts: from 0 to the number of seeds, less one. Or null.
  const int64_t* owners;
  const int64_t* times;  // Of each owner: no edge is later. Null if no relation has times.
};

struct Sampling {
  Seeds seeds;
  int hops;
  std::vector<int> fanouts;  // [hops, relations]
  Picking picking;
  bool induced;  // Only edges from a seed are kept.
  // A hop that cannot have more edges than this is given room for the most it can have. Any other is counted first,
  // which synchronises.
  int64_t most_uncounted;
};

// Nodes are listed hop after hop, and within a hop type after type. Every array may be longer than what it holds.
struct NodeList {
  Buffer<int> nodes;   // In the population's numbers.
  Buffer<int> owners;  // Empty unless the samples are disjoint.
};

// One hop's edges, relation after relation. A *row* is a relation with one of the last hop's nodes as its target.
struct Hop {
  Buffer<int> row_starts, edge_starts;  // Of each relation, and then the total.
  Buffer<int64_t> offsets;              // Of each row.
  Buffer<int> positions;                // In the relation's CSR.
  Buffer<int> sources, targets;         // Places in the NodeList.
};

// How much a sample has, on the host.
struct Counts {
  int hops, types, relations;
  std::vector<int> node_starts;  // [hops + 1, types], and then the total.
  std::vector<int> edge_starts;  // [hops, relations + 1]

  // In the seeds, which are step 0, and in each hop after them.
  int nodes(int step, int type) const { return step_of(node_starts, step * types + type); }
  int edges(int hop, int relation) const { return step_of(edge_starts, hop * (relations + 1) + relation); }

 private:
  static int step_of(const std::vector<int>& starts, int at) { return starts[at + 1] - starts[at]; }
};

struct Sample {
  NodeList list;
  std::vector<Hop> hops;
  Counts counts;
};

// The launches are the same however many relations there are. Raises IndexError for a seed that is no node.
Sample sample_neighbours(const Context& context, const Population& population, const Sampling& sampling);

}  // namespace gcnrt::sampling
