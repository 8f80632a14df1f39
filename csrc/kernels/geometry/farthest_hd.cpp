#include "kernels/geometry/farthest.h"
#include "kernels/geometry/warp.h"

namespace gcnrt::geometry {
namespace {

template <class Real>
struct Farthest {
  Real distance;
  int id;

  GCNRT_HD bool beats(const Farthest& other) const {
    return distance > other.distance || (distance == other.distance && id < other.id);
  }
};

template <class Real>
struct FarthestSampling {
  Points<Real> points;
  const int *starts, *offsets;
  const int64_t* key;
  Real* distances;  // Squared, from each point to the nearest sample.
  int64_t* samples;

  // One of the `threads` that share a cloud. `agree` gives all of them the best of their candidates.
  template <int kAxes, class Agree>
  GCNRT_HD void run(int cloud, int thread, int threads, const Agree& agree) const {
    const int first = starts[cloud], end = starts[cloud + 1], axes = kAxes ? kAxes : points.dimensions;
    if (first == end) return;
    int latest = first + (key ? scramble(scramble(*key) + cloud) % (end - first) : 0);
    for (int id = first + thread; id < end; id += threads) distances[id] = Real(INFINITY);
    for (int place = offsets[cloud]; place < offsets[cloud + 1]; ++place) {
      if (thread == 0) samples[place] = latest;
      const Real* const sample = points[latest];
      Farthest<Real> best{-1, first};
      for (int id = first + thread; id < end; id += threads) {
        Real distance = 0;
        for (int axis = 0; axis < axes; ++axis) distance = add_square(distance, points[id][axis] - sample[axis]);
        distances[id] = distance = lesser(distance, distances[id]);
        if (distance > best.distance) best = {distance, id};
      }
      latest = agree(best);
    }
  }

  template <class Agree>
  GCNRT_HD void operator()(int cloud, int thread, int threads, const Agree& agree) const {
    points.dimensions == 3 ? run<3>(cloud, thread, threads, agree) : run<0>(cloud, thread, threads, agree);
  }
};

struct Alone {
  template <class Real>
  GCNRT_HD int operator()(Farthest<Real> own) const {
    return own.id;
  }
};

#ifdef __CUDACC__
constexpr int kMostSamplingThreads = kWarpLanes * kWarpLanes;

template <class Real>
__device__ Farthest<Real> farthest_in_warp(Farthest<Real> own) {
  for (int apart = kWarpLanes / 2; apart > 0; apart /= 2) {
    const Farthest<Real> other{__shfl_xor_sync(kWholeWarp, own.distance, apart),
                               __shfl_xor_sync(kWholeWarp, own.id, apart)};
    if (other.beats(own)) own = other;
  }
  return own;
}

// A block of whole warps for each cloud.
template <class Real>
__global__ void __launch_bounds__(kMostSamplingThreads) farthest_kernel(FarthestSampling<Real> sampling) {
  await_previous_kernel();
  __shared__ Farthest<Real> of_warps[kWarpLanes];
  const int lane = threadIdx.x % kWarpLanes, warps = blockDim.x / kWarpLanes;
  sampling(blockIdx.x, threadIdx.x, blockDim.x, [&](Farthest<Real> own) {
    own = farthest_in_warp(own);
    __syncthreads();  // All have read the last round's.
    if (lane == 0) of_warps[threadIdx.x / kWarpLanes] = own;
    __syncthreads();
    return farthest_in_warp(of_warps[lane < warps ? lane : 0]).id;
  });
}
#endif

}  // namespace

Buffer<int> sample_offsets(const Context& context, const Buffer<int>& starts, float ratio) {
  const int* const first = starts.data();
  return offsets_of<int>(context, starts.size() - 1, [=] GCNRT_HD(int64_t cloud) {
    const int size = first[cloud + 1] - first[cloud];
    return lesser<int64_t>(size, std::ceil(float(size) * ratio));
  });
}

template <class Real>
void sample_farthest(const Context& context, const Points<Real>& points, const Buffer<int>& starts, int largest,
                     const Buffer<int>& offsets, const int64_t* key, int64_t* samples) {
  const Buffer<Real> distances(context, points.count);
  const FarthestSampling<Real> sampling{points, starts.data(), offsets.data(), key, distances.data(), samples};
  const int clouds = starts.size() - 1;
#ifdef __CUDACC__
  constexpr int kPointsPerThread = 4;
  const int threads = lesser(round_up(largest / kPointsPerThread + 1, kWarpLanes), kMostSamplingThreads);
  if (context.on_gpu()) return launch(context, farthest_kernel<Real>, {clouds, threads}, sampling);
#endif
  for_each_on_cpu(context, clouds, int64_t{largest} * largest, [&](int cloud) { sampling(cloud, 0, 1, Alone{}); });
}

template void sample_farthest(const Context&, const Points<float>&, const Buffer<int>&, int, const Buffer<int>&,
                              const int64_t*, int64_t*);
template void sample_farthest(const Context&, const Points<double>&, const Buffer<int>&, int, const Buffer<int>&,
                              const int64_t*, int64_t*);

}  // namespace gcnrt::geometry
