// The numbers on a Topology's edges. Edge e from s to t weighs weights[e] * source_scale[s] * target_scale[t].
#pragma once

#include "graph/topology.h"

namespace gcnrt {

// Weights that follow from the degrees, and so factor into one scale a node.
enum class Norm {
  kNone,
  kMean,      // 1 / degree[t].
  kGcn,       // 1 / sqrt(degree[s] * degree[t]), of incoming edges.
  kGcnLoops,  // The same, once every node has exactly one self-loop.
};

// Every array is Wide, and empty where it would hold ones.
struct Factors {
  DType dtype;        // Float32 or float64.
  Bytes weights;      // In the caller's order of edges.
  Bytes scales[2];    // Of the rows in each direction: targets, then sources.
  Bytes self_weight;  // Of an added loop, with its source's scale but not its target's. Empty for no loops.

  const void* row_scale(Direction direction) const { return scales[direction].data(); }
  const void* column_scale(Direction direction) const { return scales[1 - direction].data(); }
};

Factors norm_factors(const Context& context, Topology& topology, Norm norm, DType dtype);

// Some of a CSR's edges, as a plan stores them.
struct Selection {
  int64_t id = 0;  // Unique to the plan; 0 for the whole CSR.
  const int* positions = nullptr;
  int count = 0;

  static int64_t new_id();
};

class Weighting {
 public:
  explicit Weighting(Factors factors) : factors_(std::move(factors)) {}

  const Factors& factors() const { return factors_; }
  bool has_edge_weights() const { return factors_.weights.data() != nullptr; }

  // The direction whose CSR serves `direction`.
  Direction side(const Topology& topology, Direction direction) const {
    return has_edge_weights() ? direction : topology.unweighted_twin(direction);
  }

  // Each edge's weight times its neighbour's scale, in the order of the side's CSR or of a selection from it. A kernel
  // streams these much faster than it could gather the scales. Empty if all are one.
  Bytes values(const Context& context, Topology& topology, Direction direction, Selection selection = {}) const;

  Memo& memo() const { return memo_; }

 private:
  Factors factors_;
  mutable Memo memo_;
};

// The Weighting of an unweighted graph, which its Topology keeps.
std::shared_ptr<const Weighting> norm_weighting(const Context& context, Topology& topology, Norm norm, DType dtype);

}  // namespace gcnrt
