// One operation between the operands at an edge's source, at its target and on the edge itself. The result stays on
// the edges (SDDMM), or is reduced to the rows of a traversal with no tensor for the edges (generalised SpMM).
#pragma once

#include "common/operands.h"
#include "common/settings.h"
#include "kernels/edge_pass/edge_pass.h"

namespace gcnrt {

enum class Place { kSource, kTarget, kEdge };

enum class EdgeOp {
  kCopy,
  kAdd,
  kSub,
  kMul,
  kDiv,
  kAddRelu,
  // Gates pass on the third operand, or zero. They are the derivatives of kAddRelu and of extremes, and stay on edges.
  kIfSumPositive,
  kIfEqual,
};

struct EdgeOperand {
  Heads values;  // Null for none.
  Place place = Place::kEdge;
  bool per_head = false;  // One Wide number serves all the columns of a head.
};

struct EdgeMap {
  RowShape shape;
  bool packed = false;  // Every head of every operand that has columns is whole, aligned packs.
  EdgeOp op = EdgeOp::kCopy;
  EdgeOperand left, right, gated;
  void* result = nullptr;  // Contiguous.
};

struct EdgeReduction {
  Place onto = Place::kTarget;  // The traversal's rows.
  Reducer reducer = Reducer::kSum;
  bool mean = false;
};

struct EdgeVisits : EdgeList {
  const int* order = nullptr;  // A permutation of the edges, or null.
  bool contract = false;       // Each head's columns are summed into one Wide number.
};

// A skipped edge gets zeros.
void map_edges_cpu(const Context& context, const EdgeMap& map, const EdgeVisits& edges);
void map_edges_cuda(const Context& context, const EdgeMap& map, const EdgeVisits& edges, const Settings& settings);

// A row with no edge gets zeros.
void reduce_edges_cpu(const Context& context, const EdgeMap& map, const EdgeReduction& reduction,
                      const Traversal& traversal);
void reduce_edges_cuda(const Context& context, const EdgeMap& map, const EdgeReduction& reduction,
                       const Traversal& traversal, const Settings& settings);

}  // namespace gcnrt
