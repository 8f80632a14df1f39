// Runs a pass (see edge_pass.h) on the GPU.
#pragma once

#include "common/settings.h"
#include "kernels/edge_pass/lane.cuh"
#include "kernels/edge_pass/rows.cuh"

namespace gcnrt {

// Division by a number that is known before the launch, at the cost of a product.
struct Divisor {
  unsigned value;
  uint64_t inverse;

  explicit Divisor(unsigned value) : value(value), inverse(UINT64_MAX / value + 1) {}

  // Exact while count * value < 2^64.
  __device__ uint64_t quotient(uint64_t count) const { return value == 1 ? count : __umul64hi(count, inverse); }
};

// Gives each item (a row, a group or an edge) heads x lanes consecutive threads.
struct Seating {
  Divisor lanes, heads;
  int width;

  Seating(const RowShape& shape, int lanes) : lanes(lanes), heads(shape.heads), width(shape.width) {}

  GCNRT_HD int64_t threads_per_item() const { return int64_t{lanes.value} * heads.value; }
  Grid grid(int64_t items, int threads) const { return {ceil_div(items * threads_per_item(), threads), threads}; }

  template <class Lane>
  __device__ Lane seat(int64_t& item) const {
    const uint64_t thread = thread_index(), subwarp = lanes.quotient(thread);
    item = heads.quotient(subwarp);
    return {int(subwarp - item * heads.value), width, int(thread - subwarp * lanes.value), int(lanes.value)};
  }
};

// Calls function(Lane{}, lanes) for passes that treat columns independently: a lane takes a pack, or else one element.
template <class Function>
void with_column_lane(const RowShape& shape, bool packed, const Function& function) {
  with_scalar(shape.dtype, [&]<class T>(T) {
    constexpr int kPack = sizeof(T) == 2 ? 8 : 4;
    packed ? function(GpuLane<T, kPack, 1>{}, shape.width / kPack) : function(GpuLane<T, 1, 1>{}, shape.width);
  });
}

template <class Pass>
__global__ void __launch_bounds__(kMostPassThreads, Pass::kResidentBlocks)
    pass_over_rows(Pass pass, Traversal traversal, Seating seating, Parts<typename Pass::Lane::W> parts) {
  visit_rows(pass, traversal, seating, parts);
}

template <class Pass>
__global__ void __launch_bounds__(kMostPassThreads)
    join_split_rows(Pass pass, Traversal traversal, Seating seating, Parts<typename Pass::Lane::W> parts) {
  join_rows(pass, traversal, seating, parts);
}

// `joiner` is a pass with the same State, `merge` and `finish`. Variants of a pass share one, which shortens the build.
// other_parts(their memory) may launch a kernel that leaves parts too.
template <class Pass, class Joiner, class OtherParts = NoOtherParts>
void run_rows(const Context& context, const Pass& pass, const Joiner& joiner, const Traversal& traversal,
              const Seating& seating, int threads, const OtherParts& other_parts = {}) {
  using W = typename Pass::Lane::W;
  constexpr int kPerThread = sizeof(typename Pass::State) / sizeof(W);
  const Buffer<W> values(context, traversal.slots * seating.threads_per_item() * kPerThread);
  const Parts<W> parts{values.data(), kPerThread};
  other_parts(values.data());
  launch(context, pass_over_rows<Pass>, seating.grid(traversal.seats(), threads), pass, traversal, seating, parts);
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
