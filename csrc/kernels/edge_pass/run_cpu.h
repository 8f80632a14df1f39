// Runs a pass (see edge_pass.h) on the CPU.
#pragma once

#include "common/cpu_tasks.h"
#include "kernels/edge_pass/lane_cpu.h"

namespace gcnrt {

// Calls body(lane) for each lane of a row. `whole` leaves a head's later columns to the body.
template <class Lane, class Body>
void each_lane(const RowShape& shape, bool whole, const Body& body) {
  for (int head = 0; head < shape.heads; ++head) {
    for (Lane lane{head, shape.width, 0}; lane.in_head() && (!whole || lane.leads()); lane.advance()) body(lane);
  }
}

template <class Pass>
requires(!TakesBatches<Pass>) void sum_group(const Pass& pass, const Traversal& traversal, const Group& group,
                                             const typename Pass::Lane& lane, typename Pass::State& state, Nothing) {
  constexpr int kRunLength = 8;
  const auto own = pass.open(lane, group.row);
  const auto add = [&](const Visit& visit, typename Pass::State& sums) {
    pass.add(lane, own, pass.fetch(lane, group.row, visit), visit, sums);
  };
  pass.clear(lane, state);
  if (traversal.adds_loop(group)) add({true, group.row, traversal.edge_count + group.row}, state);
  for (int first = group.begin; first < group.end; first += kRunLength) {
    add_run(pass, lane, state, [&](typename Pass::State& sums) {
      for (int position = first; position < lesser(first + kRunLength, group.end); ++position) {
        const int neighbour = traversal.neighbours[position],
                  edge = traversal.edges ? traversal.edges[position] : position;
        if (neighbour != traversal.skipped(group.row)) add({true, neighbour, edge}, sums);
      }
    });
  }
}

// Whole batches, and then the other edges one by one.
template <TakesBatches Pass>
void sum_group(const Pass& pass, const Traversal& traversal, const Group& group, const typename Pass::Lane& lane,
               typename Pass::State& state, typename Pass::Overall& overall) {
  constexpr int kBatch = 4;
  const auto own = pass.open(lane, group.row);
  typename Pass::Loaded loaded[kBatch];
  Visit visits[kBatch];
  int count = 0;
  const auto take = [&](const Visit& visit) {
    pass.fetch(lane, visits[count] = visit, loaded[count]);
    if ((count = (count + 1) % kBatch) == 0) pass.add(lane, own, loaded, visits, state, overall);
  };
  pass.clear(lane, state);
  if (traversal.adds_loop(group)) take({true, group.row, traversal.edge_count + group.row});
  for (int position = group.begin; position < group.end; ++position) {
    const int neighbour = traversal.neighbours[position], edge = traversal.edges ? traversal.edges[position] : position;
    if (neighbour != traversal.skipped(group.row)) take({true, neighbour, edge});
  }
  for (int u = 0; u < count; ++u) pass.template add<1>(lane, own, {loaded[u]}, {visits[u]}, state, overall);
}

// other_parts(leave) may do some rows or parts of rows itself. It calls leave(row, slot, state_of(lane)) for each.
template <class Pass, class OtherParts = NoOtherParts>
void run_rows(const Context& context, const Pass& pass, const Traversal& traversal, const RowShape& shape,
              const OtherParts& other_parts = {}) {
  using Lane = typename Pass::Lane;
  using W = typename Lane::W;
  typename Pass::State sample;
  int64_t per_slot = 0;
  each_lane<Lane>(shape, false, [&](const Lane& lane) { sample.values(lane, [&](W&) { ++per_slot; }); });
  const Buffer<W> parts(context, traversal.slots * per_slot);
  const int threads =
      useful_threads(context, int64_t{traversal.edge_count} + traversal.items, shape.heads * shape.width);

  const auto leave = [&](int row, int slot, const auto& state_of) {
    int64_t at = slot * per_slot;
    each_lane<Lane>(shape, false, [&](const Lane& lane) {
      typename Pass::State state = state_of(lane);
      if (row == Group::kNone) return;
      if (slot == Group::kNone) return pass.finish(lane, row, state);
      state.values(lane, [&](W& value) { parts.data()[at++] = value; });
    });
  };
  other_parts(leave);
  run_even_ranges(context, threads, traversal.items, [&](int64_t first, int64_t last) {
    for (int item = first; item < last; ++item) {
      const Group group = traversal.group(item);
      leave(group.row, group.slot, [&](const Lane& lane) {
        typename Pass::State state;
        auto overall = zero_overall<Pass>();
        group.row != Group::kNone ? sum_group(pass, traversal, group, lane, state, overall) : pass.clear(lane, state);
        if constexpr (TakesBatches<Pass>) pass.leave(lane, item, overall);
        return state;
      });
    }
  });

  if (traversal.slots == 0) return;
  run_even_ranges(context, threads, traversal.slots, [&](int64_t first, int64_t last) {
    typename Pass::State state, other;
    for (int64_t slot = first; slot < last; ++slot) {
      const SplitRow split = traversal.split_rows[slot];
      if (split.parts == 0) continue;
      int64_t start = slot * per_slot;
      each_lane<Lane>(shape, false, [&](const Lane& lane) {
        pass.clear(lane, state);
        for (int part = 0; part < split.parts; ++part) {
          const W* saved = parts.data() + start + part * per_slot;
          other.values(lane, [&](W& value) { value = *saved++; });
          pass.merge(lane, state, other);
        }
        pass.finish(lane, split.row, state);
        state.values(lane, [&](W&) { ++start; });
      });
    }
  });
}

template <class Pass>
void run_items(const Context& context, const Pass& pass, int64_t items, const RowShape& shape, bool whole = false) {
  using Lane = typename Pass::Lane;
  const int threads = useful_threads(context, items, shape.heads * shape.width);
  run_even_ranges(context, threads, items, [&](int64_t first, int64_t last) {
    for (int64_t item = first; item < last; ++item) {
      each_lane<Lane>(shape, whole, [&](const Lane& lane) { pass(lane, item); });
    }
  });
}

}  // namespace gcnrt
