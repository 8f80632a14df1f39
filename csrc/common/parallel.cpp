#include "common/parallel.h"

#include <algorithm>

namespace gcnrt {

void parallel_ranges(const Context& context, int64_t count, const std::function<void(int64_t, int64_t)>& body) {
  constexpr int64_t kLeastItems = 8192;  // Fewer do not repay waking a thread.
  constexpr int64_t kRangesPerThread = 4;
  const int64_t ranges = std::min(count / kLeastItems, context.threads * kRangesPerThread);
  if (ranges < 2 || context.threads == 1) return body(0, count);
#pragma omp parallel for schedule(dynamic) num_threads(context.threads)
  for (int64_t range = 0; range < ranges; ++range) body(count * range / ranges, count * (range + 1) / ranges);
}

}  // namespace gcnrt
