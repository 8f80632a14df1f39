// Runs a pass (see edge_pass.h) on the GPU.
#pragma once

#include "common/settings.h"
#include "kernels/edge_pass/lane.cuh"

namespace gcnrt {

// Where the parts of split rows wait: [slot][value of the state][thread of the item].
template <class W>
struct Parts {
  W* values;
  int per_thread;

  template <class Lane, class State, class Move>
  __device__ void each(const Seating& seating, const Lane& lane, int64_t slot, State& state, const Move& move) const {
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
template <class Pass>
__global__ void __launch_bounds__(kMostPassThreads, Pass::kResidentBlocks)
    pass_over_rows(Pass pass, Traversal traversal, Seating seating, Parts<typename Pass::Lane::W> parts) {
  using Lane = typename Pass::Lane;
  constexpr int kInFlight = Pass::kInFlight;
  await_previous_kernel();
  int64_t item;
  const Lane lane = seating.seat<Lane>(item);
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

template <class Pass>
__global__ void __launch_bounds__(kMostPassThreads)
    join_split_rows(Pass pass, Traversal traversal, Seating seating, Parts<typename Pass::Lane::W> parts) {
  using Lane = typename Pass::Lane;
  constexpr int kAtOnce = sizeof(typename Pass::State) <= 24 ? 8 : sizeof(typename Pass::State) <= 48 ? 4 : 2;
  await_previous_kernel();
  int64_t slot;
  const Lane lane = seating.seat<Lane>(slot);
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

// `joiner` is a pass with the same State, `merge` and `finish`. Variants of a pass share one, which shortens the build.
template <class Pass, class Joiner>
void run_rows(const Context& context, const Pass& pass, const Joiner& joiner, const Traversal& traversal,
              const Seating& seating, int threads) {
  using W = typename Pass::Lane::W;
  constexpr int kPerThread = sizeof(typename Pass::State) / sizeof(W);
  const Buffer<W> values(context, traversal.slots * seating.threads_per_item() * kPerThread);
  const Parts<W> parts{values.data(), kPerThread};
  launch(context, pass_over_rows<Pass>, seating.grid(traversal.items, threads), pass, traversal, seating, parts);
  launch(context, join_split_rows<Joiner>, seating.grid(traversal.slots, threads), joiner, traversal, seating, parts);
}

// Threads past the last item repeat it, writing the same values again, so that every warp is whole.
template <class Pass>
__global__ void __launch_bounds__(kMostPassThreads) pass_over_items(Pass pass, int64_t items, Seating seating) {
  await_previous_kernel();
  int64_t item;
  const auto lane = seating.seat<typename Pass::Lane>(item);
  pass(lane, min(item, items - 1));
}

template <class Pass>
void run_items(const Context& context, const Pass& pass, int64_t items, const Seating& seating,
               int threads = kMostPassThreads) {
  launch(context, pass_over_items<Pass>, seating.grid(items, threads), pass, items, seating);
}

}  // namespace gcnrt
