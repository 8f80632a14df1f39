// One result for each segment, with no plan, no atomics and no knowledge of the segments' lengths.
//
// Level 0 is the rows at each position. Entry i of the next level reduces entries i * kFanIn up to (i + 1) * kFanIn,
// and is made only if they all lie in one segment. So a segment of any length reads at most 2 * kFanIn entries of each
// level, always in the same order.
#pragma once

#include "common/operands.h"
#include "kernels/edge_pass/edge_pass.h"
#include "kernels/segments/segments.h"

namespace gcnrt {

struct SegmentReduction {
  RowShape shape;                   // Of one head. All matrices are contiguous and aligned.
  Reducer reducer = Reducer::kSum;  // Or kMax, or kTied, which counts the rows that equal the segment's `extremes`.
  bool mean = false;                // Divides a sum by the segment's length.
  Heads x, extremes, result;        // The result of kTied is Wide.
  const int* rows = nullptr;        // The row of x at each position, or null if the same.
  // For kSum, or null: item i has the Wide weight weights[i % weight_count], for i below twice that count.
  const void* weights = nullptr;
  int weight_count = 0;
};

// The gradient of a pooling: result[r] = gradient[keys[r]], shared among a mean's rows or a maximum's ties.
struct SegmentSpread {
  RowShape shape;
  Reducer reducer = Reducer::kSum;  // Or kMax.
  bool mean = false;
  const int *keys = nullptr, *offsets = nullptr;
  int rows = 0;
  Heads gradient, result;
  Heads x{}, extremes{}, ties{};  // For kMax. `ties` is the result of kTied.
};

void reduce_segments_cpu(const Context& context, const Grouping& segments, const SegmentReduction& reduction);
void reduce_segments_cuda(const Context& context, const Grouping& segments, const SegmentReduction& reduction);
void spread_segments_cpu(const Context& context, const SegmentSpread& spread);
void spread_segments_cuda(const Context& context, const SegmentSpread& spread);

}  // namespace gcnrt
