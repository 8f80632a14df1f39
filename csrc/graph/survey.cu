#include <algorithm>

#include "common/arrays.h"
#include "common/launch.cuh"
#include "common/warp_reduce.cuh"
#include "graph/survey.h"

namespace gcnrt {
namespace {

constexpr int kThreads = 256;
using Counter = unsigned long long;

// Few enough blocks that their final atomics are cheap; each strides over the input.
Grid striding_grid(const Context& context, int64_t items) {
  return {std::min<int64_t>(ceil_div(items, kThreads), 8 * gpu::describe(context.device).processors), kThreads};
}

__device__ int64_t grid_threads() { return int64_t{gridDim.x} * blockDim.x; }

template <class T>
__device__ Counter* counter(T& value) {
  static_assert(sizeof(T) == sizeof(Counter));
  return reinterpret_cast<Counter*>(&value);
}

// The whole warp calls this.
template <class T>
__device__ void add_from_warp(T& total, Counter value) {
  for (int distance = 1; distance < kWarpLanes; distance *= 2) value += __shfl_xor_sync(kWholeWarp, value, distance);
  if (threadIdx.x % kWarpLanes == 0 && value != 0) atomicAdd(counter(total), value);
}

// A histogram in shared memory. The whole block constructs and flushes it.
class BlockHistogram {
 public:
  __device__ explicit BlockHistogram(unsigned* bins) : bins_(bins) {
    if (threadIdx.x < kBins) bins_[threadIdx.x] = 0;
    __syncthreads();
  }
  __device__ void add(int bin, unsigned amount) { atomicAdd(bins_ + bin, amount); }
  __device__ void flush(Histogram& total) {
    __syncthreads();
    if (threadIdx.x < kBins && bins_[threadIdx.x] != 0) atomicAdd(counter(total[threadIdx.x]), bins_[threadIdx.x]);
  }

 private:
  unsigned* bins_;
};

__global__ void survey_edges(Survey survey, int* bad_index_flag) {
  await_previous_kernel();
  __shared__ unsigned bins[kBins];
  BlockHistogram distances(bins);
  EdgeTally tally;
  for (int64_t edge = thread_index(); edge < survey.raw.count; edge += grid_threads()) {
    const int bin = survey.inspect(edge, tally, [](int* at) { return atomicAdd(at, 1); });
    if (bin >= 0) distances.add(bin, 1);
  }
  EdgeTally& total = survey.findings->tally;
  if (tally.first_bad != 0) {
    atomicMax(counter(total.first_bad), tally.first_bad);
    if (bad_index_flag) *bad_index_flag = 1;
  }
  add_from_warp(total.asymmetry, tally.asymmetry);
  add_from_warp(total.descents[kForward], tally.descents[kForward]);
  add_from_warp(total.descents[kBackward], tally.descents[kBackward]);
  add_from_warp(total.loops, tally.loops);
  add_from_warp(total.repeated_loops, tally.repeated_loops);
  distances.flush(survey.findings->distances);
}

__global__ void survey_degrees(Survey survey) {
  await_previous_kernel();
  __shared__ unsigned row_bins[kBins], edge_bins[kBins];
  BlockHistogram rows(row_bins), edges(edge_bins);
  const bool forward = blockIdx.y == kForward;
  const int* const degrees = forward ? survey.degrees[kForward] : survey.degrees[kBackward];
  const int count = forward ? survey.nodes[kForward] : survey.nodes[kBackward];
  int largest = 0;
  Counter sum_of_squares = 0;
  for (int64_t row = thread_index(); row < count; row += grid_threads()) {
    const int degree = degrees[row];
    rows.add(bin_of(degree), 1);
    edges.add(bin_of(degree), degree);
    largest = max(largest, degree);
    sum_of_squares += int64_t{degree} * degree;
  }
  Degrees& total = survey.findings->degrees[blockIdx.y];
  largest = max_over_warp(largest);
  if (threadIdx.x % kWarpLanes == 0) atomicMax(counter(total.largest), largest);
  add_from_warp(total.sum_of_squares, sum_of_squares);
  rows.flush(total.rows);
  edges.flush(total.edges);
}

}  // namespace

void survey_cuda(const Context& context, const Survey& survey) {
  int* const flag = context.recording ? gpu::bad_index_flag() : nullptr;
  launch(context, survey_edges, striding_grid(context, survey.raw.count), survey, flag);
  if (context.recording) return;  // No one could read the summary.
  Grid grid = striding_grid(context, std::max(survey.nodes[kForward], survey.nodes[kBackward]));
  grid.tiles = 2;
  launch(context, survey_degrees, grid, survey);
}

}  // namespace gcnrt
