#include "kernels/edge_pass/run.cuh"
#include "kernels/segments/passes.h"

namespace gcnrt {
namespace {

constexpr int kThreads = 64;  // A batch has few segments, which small blocks spread over more of the GPU.

bool is_packed(const RowShape& shape) { return shape.width % pack_columns(shape.dtype) == 0; }

// Segments of a row or two wait for memory, not for its bandwidth. A lane then keeps several packs of one row in flight
// instead of several rows, so that a warp serves several segments. benchmarks/segments.py sets these.
constexpr int kLongestShortSegment = 4, kPacksOfShortSegment = 4, kFewestShortSegments = 1 << 16;

bool are_short(const Grouping& segments) {
  return segments.count() >= kFewestShortSegments &&
         segments.keys.size() <= int64_t{kLongestShortSegment} * segments.count();
}

}  // namespace

void reduce_segments_cuda(const Context& context, const Grouping& segments, const SegmentReduction& reduction) {
  const RowShape& shape = reduction.shape;
  const auto run = [&](auto pass, int lanes) {
    pass.run(context, segments.count(),
             [&](const auto& level, int items) { run_items(context, level, items, Seating(shape, lanes), kThreads); });
  };
  using WideLane = GpuLane<float, 4, kPacksOfShortSegment>;
  if (shape.dtype == DType::kFloat32 && shape.width % WideLane::kSize == 0 && are_short(segments))
    return run(ReduceSegments<WideLane, 1>(reduction, segments), shape.width / WideLane::kSize);
  with_column_lane(shape, is_packed(shape),
                   [&]<class Lane>(Lane, int lanes) { run(ReduceSegments<Lane>(reduction, segments), lanes); });
}

void spread_segments_cuda(const Context& context, const SegmentSpread& spread) {
  with_column_lane(spread.shape, is_packed(spread.shape), [&]<class Lane>(Lane, int lanes) {
    run_items(context, SpreadSegments<Lane>{spread}, spread.rows, Seating(spread.shape, lanes));
  });
}

}  // namespace gcnrt
