// A graph's edges with all that is derived from them and dies with them: plans, measurements and decisions.
#pragma once

#include "analyzer/maxk.h"
#include "graph/weighting.h"
#include "runtime/autotuner.h"

namespace gcnrt {

struct Structure {
  Structure(const Context& context, const RawEdges& raw, int64_t sources, int64_t targets)
      : topology(context, raw, sources, targets) {}
  Structure(const Context& context, std::shared_ptr<const ReadyEdges> ready) : topology(context, std::move(ready)) {}

  Topology topology;

  TuningTable<maxk::SparseRequest, maxk::FormDecision> maxk_tuning;  // Lock this before the next.
  TuningTable<std::pair<Direction, Request>, Decision> tuning;
  double lost_us[2] = {};  // What interim kernels have lost on each side, under the lock of `tuning`.
};

// A weighted graph in one direction: the sparse operand of an aggregation.
struct Matrix {
  Structure& structure;
  const Weighting& weighting;
  Direction direction;
  bool by_edge = false;  // The kernel reads something for each edge, even if the weighting has nothing.

  Topology& topology() const { return structure.topology; }
  Direction side() const { return by_edge ? direction : weighting.side(structure.topology, direction); }

  // Hold the lock of `tuning`, since another thread's autotuning may be using what is dropped.
  void drop_provisional_plans() const {
    weighting.memo().drop_provisional();
    topology().memo().drop_provisional();
  }
};

}  // namespace gcnrt
