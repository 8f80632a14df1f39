// The rows of one hop, and which of their edges are picked. Only the device knows how many rows there are.
#pragma once

#include "kernels/sample/draws.h"
#include "kernels/sample/neighbours.h"

namespace gcnrt::sampling {

struct FrontierRow {
  int relation, target;
  int start, degree;  // The positions that may be drawn.
  int count;          // How many are.
  bool takes_all;
};

struct Frontier {
  const Relation* relations;
  int relation_count, type_count;
  const int *nodes, *owners;
  const int64_t* times;
  int* node_starts;  // Of each type among the last hop's nodes, then among this hop's, and then the total.
  const int *row_starts, *fanouts;
  Picking picking;

  GCNRT_HD int rows() const { return row_starts[relation_count]; }
  GCNRT_HD int known_nodes() const { return node_starts[type_count]; }
  GCNRT_HD bool replaces() const { return picking.replacement != Replacement::kNever; }

  GCNRT_HD FrontierRow row(int number) const {
    const int index = segment_of(row_starts, relation_count, number), fanout = fanouts[index];
    const Relation& relation = relations[index];
    const int target = node_starts[relation.target_type] + number - row_starts[index];
    const int* const bounds = relation.indptr + (nodes[target] - relation.first_target);
    int start = bounds[0], degree = bounds[1] - start;
    if (relation.times) {
      const int64_t time = times[owners[target]];
      if (time != INT64_MAX) degree = count_below(relation.times + start, degree, time + 1);
      if (picking.latest && fanout != kAllNeighbours && degree > fanout) start += degree - fanout, degree = fanout;
    }
    const bool takes_all =
        fanout == kAllNeighbours || degree == 0 || (picking.replacement != Replacement::kAlways && degree <= fanout);
    return {index, target, start, degree, takes_all ? degree : fanout, takes_all};
  }

  // Where a row's picks do not depend on each other, the lanes share them.
  GCNRT_HD void pick(const FrontierRow& row, int lane, int lanes, int* positions, int* sources, int* targets) const {
    const Relation relation = relations[row.relation];
    const Draws draws(picking.key, int64_t{row.relation} << 32 | row.target);
    const RowWeights weights{relation.weight_sums ? relation.weight_sums + row.start : nullptr, row.degree};
    const bool is_distinct = !row.takes_all && !replaces();
    if (is_distinct) {
      if (lane > 0) return;
      lanes = 1;
      weights.sums ? draws.distinct(weights, row.count, positions) : draws.distinct(row.degree, row.count, positions);
    }
    for (int number = lane; number < row.count; number += lanes) {
      const int position = row.start + (row.takes_all  ? number
                                        : is_distinct  ? positions[number]
                                        : weights.sums ? draws.weighted(weights, number)
                                                       : draws.below(row.degree, number));
      positions[number] = position;
      sources[number] = relation.first_source + relation.indices[position];
      targets[number] = row.target;
    }
  }
};

// Turns a hop's sources from the population's nodes into places in the list, which it returns with the new nodes
// added. It notes where those start in `frontier.node_starts`.
NodeList number_sources(const Context& context, const Population& population, const Frontier& frontier,
                        const NodeList& known, const Hop& hop);

// The same, but drops the edges whose source is not in the list.
Hop keep_known_sources(const Context& context, const Frontier& frontier, const NodeList& known, const Hop& hop);

}  // namespace gcnrt::sampling
