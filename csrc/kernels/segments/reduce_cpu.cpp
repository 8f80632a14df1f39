#include "kernels/edge_pass/run_cpu.h"
#include "kernels/segments/passes.h"

namespace gcnrt {

void reduce_segments_cpu(const Context& context, const Grouping& segments, const SegmentReduction& reduction) {
  // By the rows that are read: `run_items` would go by the segments, which may be few and long.
  const int threads = useful_threads(context, segments.keys.size() + segments.count(), reduction.shape.width);
  with_scalar(reduction.shape.dtype, [&]<class T>(T) {
    using Lane = CpuLane<T>;
    ReduceSegments<Lane>(reduction, segments).run(context, segments.count(), [&](const auto& pass, int items) {
      run_even_ranges(context, threads, items, [&](int64_t first, int64_t last) {
        for (int item = first; item < last; ++item) {
          each_lane<Lane>(reduction.shape, false, [&](const Lane& lane) { pass(lane, item); });
        }
      });
    });
  });
}

void spread_segments_cpu(const Context& context, const SegmentSpread& spread) {
  with_scalar(spread.shape.dtype,
              [&]<class T>(T) { run_items(context, SpreadSegments<CpuLane<T>>{spread}, spread.rows, spread.shape); });
}

}  // namespace gcnrt
