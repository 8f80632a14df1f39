// The dense steps around a GAT layer's attention, each of which would be several of torch's launches.
#pragma once

#include "kernels/attention/attention.h"

namespace gcnrt {

// query[n, h] = features[n, h] . to_query[h], and the key likewise.
struct ProjectHeads {
  RowShape shape;
  int rows = 0;
  Heads features;  // Contiguous.
  Projection projection;
  Heads query, key;
  Heads padded;  // Where to copy the features for GpuLane::load; null if they need no padding.
};

void project_heads_cpu(const Context& context, const ProjectHeads& project);
void project_heads_cuda(const Context& context, const ProjectHeads& project);

template <class LaneType>
struct ProjectHeadsPass : ProjectHeads {
  using Lane = LaneType;
  using W = typename Lane::W;

  GCNRT_HD void operator()(const Lane& lane, int row) const {
    typename Lane::Vector values, direction;
    lane.template read<typename Lane::Scalar>(features, row, values);
    const auto value = [&](int i) { return values[i]; };
    if (padded.data) lane.store(padded, row, value);
    const auto project = [&](const Heads& onto, const Heads& result) {
      lane.template read<W>(onto, 0, direction);
      const W product = lane.total(lane.dot(value, [&](int i) { return direction[i]; }));
      if (lane.leads()) *const_cast<W*>(result.at<W>(row, lane.head)) = product;
    };
    project(projection.to_query, query);
    project(projection.to_key, key);
  }
};

// The gradients of to_query, to_key and the bias, as Wide [chunks, 3, heads * width] sums over interleaved rows.
struct ParameterSums {
  RowShape shape;
  int rows = 0, chunks = 0;
  Heads features, grad_y;
  Heads grad_query, grad_key;
  void* sums = nullptr;
};

// Enough to fill the device, and few enough that summing them is quick.
int parameter_chunks(const Context& context, const RowShape& shape, int rows);

void sum_parameter_gradients(const Context& context, const ParameterSums& sums);

}  // namespace gcnrt
