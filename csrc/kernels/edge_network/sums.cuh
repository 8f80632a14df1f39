// Sums over edges. A network's kernel writes parts of them in float32, and a second joins those in a fixed order.
#pragma once

#include "kernels/edge_network/values.cuh"

namespace gcnrt::network {

// For each node, by a scan over the runs of edges that share one. `parts` has a row for each node and then one for each
// slice. A slice's first run goes to the slice's row, since it may continue the one before.
template <int kWidth, class Value>
__device__ __forceinline__ void sum_onto_nodes(const Slice& slice, const Pair<int>& ends, int nodes, const Heads& parts,
                                               const Value& value) {
  const int quad = this_lane() / kQuadLanes;
  const int node[2] = {slice.ids.wanted[0] ? ends[0] : -1, slice.ids.wanted[1] ? ends[1] : -1};
  const int first = __shfl_sync(kWholeWarp, node[0], 0), next = __shfl_down_sync(kWholeWarp, node[0], kQuadLanes);
  const int earlier = __shfl_up_sync(kWholeWarp, node[1], kQuadLanes);
  const bool is_one_run = node[0] == node[1], continues = quad > 0 && earlier == node[0];
  const bool ends_run[2] = {!is_one_run && node[0] >= 0, (quad == 7 || next != node[1]) && node[1] >= 0};
  bool reaches_back[3];
#pragma unroll
  for (int step = 0; step < 3; ++step)
    reaches_back[step] = (__shfl_up_sync(kWholeWarp, node[1], kQuadLanes << step) == node[1]) & (quad >= 1 << step);
  float* rows[2];
#pragma unroll
  for (int e = 0; e < 2; ++e)
    rows[e] = row_of<float>(parts, node[e] == first ? int64_t{nodes} + slice.number : node[e], padded(kWidth));

#pragma unroll
  for (int span = 0; span < spans_of(kWidth); ++span) {
    float sums[2][4];
#pragma unroll
    for (int at = 0; at < 4; ++at) {
      float head = value(value_at(span, 0, at)), tail = value(value_at(span, 1, at));
      ptx::add_if(tail, head, is_one_run);
#pragma unroll
      for (int step = 0; step < 3; ++step)
        ptx::add_if(tail, __shfl_up_sync(kWholeWarp, tail, kQuadLanes << step), reaches_back[step]);
      ptx::add_if(head, __shfl_up_sync(kWholeWarp, tail, kQuadLanes), continues);
      sums[0][at] = head, sums[1][at] = tail;
    }
#pragma unroll
    for (int e = 0; e < 2; ++e)
      store_span<float, padded(kWidth)>(rows[e], ends_run[e], span, [&](int at) { return sums[e][at]; });
  }
}

// A thread for each four columns of a node.
template <class T, int kWidth>
__device__ void join_node_sums(const SortedEdges& edges, const Heads& parts, const Heads& result) {
  constexpr int kThreads = padded(kWidth) / 4;
  for (int64_t item = thread_index(); item < int64_t{edges.nodes} * kThreads; item += gridDim.x * kHelperThreads) {
    const int node = item / kThreads, span = item % kThreads / kQuadLanes;
    const int begin = edges.indptr[node], end = edges.indptr[node + 1];
    double sums[4] = {};
    const auto add = [&](int64_t row) {
      const float4 part = *reinterpret_cast<float4*>(row_of<float>(parts, row, padded(kWidth)) + first_column(span));
      sums[0] += part.x, sums[1] += part.y, sums[2] += part.z, sums[3] += part.w;
    };
    if (begin < end && begin % kSliceRows != 0) add(node);
#pragma unroll 4
    for (int slice = ceil_div(begin, kSliceRows); slice < ceil_div(end, kSliceRows); ++slice)
      add(int64_t{edges.nodes} + slice);
    store_span<T, kWidth>(row_of<T>(result, node, kWidth), true, span, [&](int at) { return float(sums[at]); });
  }
}

// Over all of a warp's slices, in the warp's row of `parts`. Of each two spans, a lane owns the one column of its eight
// that its quad's number names. So the order of the atomics is fixed, and they serve only to spare a load.
template <int kWidth>
struct OverallSum {
  static constexpr int kOwned = ceil_div(spans_of(kWidth), 2);

  __device__ static void clear(const Heads& parts) {
    for (int k = 0; k < kOwned; ++k) {
      if (is_owned(k)) *address(parts, k) = 0;
    }
  }

  template <class Value>
  __device__ __forceinline__ static void add(const Slice& slice, const Heads& parts, const Value& value) {
    const Pair<bool> wanted = {slice.ids.wanted[0], slice.ids.wanted[1]};
#pragma unroll
    for (int k = 0; k < kOwned; ++k) {
      float sums[8] = {};
#pragma unroll
      for (int j = 0; j < lesser(8, 4 * (spans_of(kWidth) - 2 * k)); ++j) {
        sums[j] = wanted[0] ? value(value_at(2 * k + j / 4, 0, j % 4)) : 0;
        ptx::add_if(sums[j], value(value_at(2 * k + j / 4, 1, j % 4)), wanted[1]);
      }
      halve<4>(sums), halve<2>(sums), halve<1>(sums);
      ptx::add_to_memory(address(parts, k), sums[0], is_owned(k));
    }
  }

 private:
  __device__ static int span_of(int k) { return 2 * k + this_lane() / (4 * kQuadLanes); }
  __device__ static bool is_owned(int k) { return 2 * k + 1 < spans_of(kWidth) || span_of(k) < spans_of(kWidth); }

  __device__ static float* address(const Heads& parts, int k) {
    return row_of<float>(parts, thread_index() / kWarpLanes, padded(kWidth)) + first_column(span_of(k)) +
           this_lane() / kQuadLanes % 4;
  }

  // Two lanes each take one half of both their sums.
  template <int kHalf>
  __device__ __forceinline__ static void halve(float (&sums)[8]) {
    const bool is_upper = this_lane() & kQuadLanes * kHalf;
#pragma unroll
    for (int j = 0; j < kHalf; ++j) {
      const float own = is_upper ? sums[j + kHalf] : sums[j], given = is_upper ? sums[j] : sums[j + kHalf];
      sums[j] = own + __shfl_xor_sync(kWholeWarp, given, kQuadLanes * kHalf);
    }
  }
};

// A warp for each column.
template <class T, int kWidth>
__device__ void join_overall_sum(int warps, const Heads& parts, const Heads& result) {
  for (int column = thread_index() / kWarpLanes; column < kWidth; column += gridDim.x * kHelperThreads / kWarpLanes) {
    double own = 0;
#pragma unroll 8
    for (int warp = this_lane(); warp < warps; warp += kWarpLanes)
      own += row_of<float>(parts, warp, padded(kWidth))[column];
    float sum = own;
    for (int distance = 1; distance < kWarpLanes; distance *= 2) sum += __shfl_xor_sync(kWholeWarp, sum, distance);
    if (this_lane() == 0) row_of<T>(result, 0, kWidth)[column] = narrow<T>(sum);
  }
}

}  // namespace gcnrt::network
