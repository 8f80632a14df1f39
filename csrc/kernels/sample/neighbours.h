// Neighbour sampling. Nodes are numbered in the order in which they first appear, seeds first. So the edges come
// sorted by target, each hop's edges follow the last hop's, and the nodes that the last hop finds have none.
#pragma once

#include <vector>

#include "common/context.h"

namespace gcnrt {

inline constexpr int kAllNeighbours = -1;

struct Sampling {
  // The whole graph's CSR by target. `edge_order` is null if its positions are the edges' numbers.
  const int *indptr, *indices, *edge_order;
  int nodes;

  const int64_t* seeds;  // At least one, and all in range. One that repeats is sampled each time.
  int seed_count;
  std::vector<int> fanouts;
  bool replace;
  uint64_t key;
  // A hop that cannot have more edges than this is given room for the most it can have. Any other is counted first,
  // which synchronises.
  int64_t most_uncounted;
};

// One hop's edges. Every array may be longer than what it holds.
struct Hop {
  Buffer<int64_t> offsets;       // By target, from the hop's first.
  Buffer<int> positions;         // In the whole graph's CSR.
  Buffer<int> sources, targets;  // In the sample's numbers.
};

struct Sample {
  Buffer<int> nodes;  // The whole graph's number for each of the sample's.
  std::vector<Hop> hops;
  std::vector<int> node_counts;  // The seeds, and then the new nodes of each hop.
  std::vector<int> edge_counts;  // Of each hop.
};

// Synchronises once at the end, for the counts.
Sample sample_neighbours(const Context& context, const Sampling& sampling);

// Arrays of exactly a sample's size.
struct SampleArrays {
  int64_t* node_ids;
  int64_t* edge_ids;
  int64_t* edge_index;  // Sources, then targets.
  int* ends;            // The same.
  int* indptr;          // For every node but those that the last hop found.
};

void write_sample(const Context& context, const Sampling& sampling, const Sample& sample, const SampleArrays& arrays);

}  // namespace gcnrt
