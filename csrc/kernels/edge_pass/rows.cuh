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
    const auto is_stored = [&](int u) { return (u > 0 || first >= group.begin) && u < left; };
    unrolled<kCount>(
        [&](int u) { neighbours[u] = ptx::load_or(is_stored(u), stored + u, traversal.skipped(group.row)); });
    unrolled<kCount>([&](int u) {
      const int position = is_stored(u) ? first + u : traversal.edge_count + group.row;
      edges[u] = is_stored(u) && traversal.edges ? numbers[u] : position;
    });
  }

  __device__ Visit visit(const Traversal& traversal, const Group& group, int u) const {
    return {(u == 0 && first < group.begin) || neighbours[u] != traversal.skipped(group.row), neighbours[u], edges[u]};
  }
};

// A warp stays together until its longest group ends, so that passes can shuffle freely. In rounds, a seat asks for its
// next item's edges while it adds the last of this one's, which saves short rows half their waits.
template <class Pass, class Seats>
__device__ __forceinline__ void visit_rows(const Pass& pass, const Traversal& traversal, const Seats& seating,
                                           const Parts<typename Pass::Lane::W>& parts) {
  using Lane = typename Pass::Lane;
  constexpr int kInFlight = Pass::kInFlight;
  constexpr bool kInBatches = TakesBatches<Pass>;
  await_previous_kernel();
  int64_t seat;
  const Lane lane = seating.template seat<Lane>(seat);
  const int rounds = kInBatches ? traversal.rounds : 1;
  const auto group_of = [&](int round) {
    const int64_t item = seat * rounds + round;
    return round < rounds && item < traversal.items ? traversal.group(item) : Group{Group::kNone, 0, 0, Group::kNone};
  };
  const auto first_batch = [&](const Group& group) {
    return Batch<kInFlight>(traversal, group, group.begin - (group.row != Group::kNone && traversal.adds_loop(group)));
  };

  Group group = group_of(0);
  Batch<kInFlight> batch = first_batch(group);
  typename Pass::Loaded loaded[kInFlight] = {};
  auto overall = zero_overall<Pass>();
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
    const Group next = group_of(round + 1);
    const auto own = pass.open(lane, max(group.row, 0));
    typename Pass::State state;
    pass.clear(lane, state);
    Visit visits[kInFlight];
    const auto following = [&] { return Batch<kInFlight>(traversal, group, min(batch.first + kInFlight, group.end)); };
    const auto fetch = [&] {
#pragma unroll
      for (int u = 0; u < kInFlight; ++u) {
        visits[u] = batch.visit(traversal, group, u);
        if constexpr (kInBatches) {
          pass.fetch(lane, visits[u], loaded[u]);
        } else {
          loaded[u] = pass.fetch(lane, max(group.row, 0), visits[u]);
        }
      }
      if constexpr (!kInBatches) batch = following();
    };
    const auto add = [&] {
      if constexpr (kInBatches) {
        pass.add(lane, own, loaded, visits, state, overall);
      } else {
        add_run(pass, lane, state, [&](typename Pass::State& sums) {
#pragma unroll
          for (int u = 0; u < kInFlight; ++u) pass.add(lane, own, loaded[u], visits[u], sums);
        });
      }
    };
    const auto continues = [&] { return __any_sync(kWholeWarp, batch.first < group.end); };
    if constexpr (kInBatches) {
      bool is_last;
#pragma unroll 1
      do {
        fetch();
        is_last = __all_sync(kWholeWarp, batch.first + kInFlight >= group.end);
        batch = is_last ? first_batch(next) : following();
        add();
      } while (!is_last);
    } else if constexpr (kInFlight > 2) {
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

    if (group.row != Group::kNone && group.slot == Group::kNone) {
      pass.finish(lane, group.row, state);
    } else if (group.row != Group::kNone) {
      parts.each(seating, lane, group.slot, state, [](auto value, auto& saved) { saved = value; });
    }
    group = next;
  }
  if constexpr (kInBatches) {
    if (seat < traversal.seats()) pass.leave(lane, seat, overall);
  }
}

template <class Pass, class Seats>
__device__ __forceinline__ void join_rows(const Pass& pass, const Traversal& traversal, const Seats& seating,
                                          const Parts<typename Pass::Lane::W>& parts) {
  using Lane = typename Pass::Lane;
  constexpr int kAtOnce = sizeof(typename Pass::State) <= 24 ? 8 : sizeof(typename Pass::State) <= 48 ? 4 : 2;
  await_previous_kernel();
  int64_t slot;
  const Lane lane = seating.template seat<Lane>(slot);
  const auto [row, count] = slot < traversal.slots ? traversal.split_rows[slot] : SplitRow{};
  if (count == 0) return;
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
