// What a GPU thread does in a pass over rows (see edge_pass.h). NVRTC reads this file too.
#pragma once

#include "common/launch.cuh"
#include "kernels/edge_pass/edge_pass.h"

namespace gcnrt {

// Where the parts of split rows wait: [slot][value of the state][thread of the item].
template <class W>
struct Parts {
  W* values;
  int per_thread;

  template <class Seats, class Lane, class State, class Move>
  __device__ void each(const Seats& seating, const Lane& lane, int64_t slot, State& state, const Move& move) const {
    const int64_t threads = seating.threads_per_item();
    W* at = values + slot * per_thread * threads + lane.head * lane.lanes + lane.index;
    state.values(lane, [&](W& value) { move(value, *at), at += threads; });
  }
};

// The edges that a thread has in flight. An added loop stands at the position before its group's first.
template <int kCount>
struct Batch {
  int first;
  int neighbours[kCount], edges[kCount];

  __device__ Batch(const Traversal& traversal, const Group& group, int first) : first(first) {
    const int *const stored = traversal.neighbours + first, *const numbers = traversal.edges + first;
    const int left = group.end - first;
#pragma unroll
    for (int u = 0; u < kCount; ++u) {
      const bool is_stored = (u > 0 || first >= group.begin) && u < left;
      neighbours[u] = is_stored ? stored[u] : traversal.skipped(group.row);
      edges[u] = is_stored && traversal.edges ? numbers[u] : is_stored ? first + u : traversal.edge_count + group.row;
    }
  }

  __device__ Visit visit(const Traversal& traversal, const Group& group, int u) const {
    return {(u == 0 && first < group.begin) || neighbours[u] != traversal.skipped(group.row), neighbours[u], edges[u]};
  }
};

// A warp stays together until its longest group ends, so that passes can shuffle freely.
template <class Pass, class Seats>
__device__ __forceinline__ void visit_rows(const Pass& pass, const Traversal& traversal, const Seats& seating,
                                           const Parts<typename Pass::Lane::W>& parts) {
  using Lane = typename Pass::Lane;
  constexpr int kInFlight = Pass::kInFlight;
  await_previous_kernel();
  int64_t item;
  const Lane lane = seating.template seat<Lane>(item);
  Group group = item < traversal.items ? traversal.group(item) : Group{Group::kNone, 0, 0, Group::kNone};
  const bool active = group.row != Group::kNone;
  group.row = max(group.row, 0);

  Batch<kInFlight> batch(traversal, group, group.begin - (active && traversal.adds_loop(group)));
  const auto own = pass.open(lane, group.row);
  typename Pass::State state;
  pass.clear(lane, state);
  typename Pass::Loaded loaded[kInFlight];
  Visit visits[kInFlight];
  const auto fetch = [&] {
#pragma unroll
    for (int u = 0; u < kInFlight; ++u)
      loaded[u] = pass.fetch(lane, group.row, visits[u] = batch.visit(traversal, group, u));
    batch = {traversal, group, min(batch.first + kInFlight, group.end)};
  };
  const auto add = [&] {
    add_run(pass, lane, state, [&](typename Pass::State& sums) {
#pragma unroll
      for (int u = 0; u < kInFlight; ++u) pass.add(lane, own, loaded[u], visits[u], sums);
    });
  };
  const auto continues = [&] { return __any_sync(kWholeWarp, batch.first < group.end); };
  if constexpr (kInFlight > 2) {
    // The loop ends on its loads: were they used in the round that makes them, the compiler would leave fewer in
    // flight.
    fetch();
#pragma unroll 1
    while (continues()) add(), fetch();
    add();
  } else {
#pragma unroll 1
    do fetch(), add();
    while (continues());
  }

  if (!active) return;
  if (group.slot == Group::kNone) return pass.finish(lane, group.row, state);
  parts.each(seating, lane, group.slot, state, [](auto value, auto& saved) { saved = value; });
}

template <class Pass, class Seats>
__device__ __forceinline__ void join_rows(const Pass& pass, const Traversal& traversal, const Seats& seating,
                                          const Parts<typename Pass::Lane::W>& parts) {
  using Lane = typename Pass::Lane;
  constexpr int kAtOnce = sizeof(typename Pass::State) <= 24 ? 8 : sizeof(typename Pass::State) <= 48 ? 4 : 2;
  await_previous_kernel();
  int64_t slot;
  const Lane lane = seating.template seat<Lane>(slot);
  const int row = slot < traversal.slots ? traversal.split_rows[slot] - 1 : Group::kNone;
  if (row == Group::kNone) return;
  const int count = Cut(traversal.degree(row), traversal.group_size).parts;
  typename Pass::State state;
  pass.clear(lane, state);
#pragma unroll 1
  for (int first = 0; first < count; first += kAtOnce) {
    typename Pass::State others[kAtOnce];
#pragma unroll
    for (int u = 0; u < kAtOnce; ++u) {
      parts.each(seating, lane, slot + min(first + u, count - 1), others[u],
                 [](auto& value, auto saved) { value = saved; });
    }
#pragma unroll
    for (int u = 0; u < kAtOnce; ++u) {
      if (first + u < count) pass.merge(lane, state, others[u]);
    }
  }
  pass.finish(lane, row, state);
}

}  // namespace gcnrt
