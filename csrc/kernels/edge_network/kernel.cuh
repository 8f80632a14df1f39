// The kernels of a generated network. gcnrt/ops/programs/networks/source.py writes the Network, and only NVRTC compiles
// it.
#pragma once

#include "kernels/edge_network/activations.cuh"
#include "kernels/edge_network/linear.cuh"
#include "kernels/edge_network/ring.cuh"
#include "kernels/edge_network/sums.cuh"

namespace gcnrt::network {

inline constexpr int kEdgesBytes = 8192;  // Of shared memory, before the ring.

// A block stays, and takes every so-manyth tile. The warps' stashes follow the packed weights.
template <class Network>
__device__ __forceinline__ void run_tiles(const typename Network::Tensors& tensors, const SortedEdges& edges,
                                          uint8_t* packed, uint8_t* shared) {
  constexpr int kWarps = Network::kThreads / kWarpLanes;
  const int tiles = ceil_div(ceil_div(edges.count, kWarps * kSliceRows) - blockIdx.x, gridDim.x);
  await_previous_kernel();
  Ring<Network::kSteps, Network::kStepBytes, Network::kStages, kWarps> ring(shared + kEdgesBytes, packed, tiles);

  static_assert(Network::kThreads / kQuadLanes * sizeof(QuadEdges) <= kEdgesBytes);
  QuadEdges& ids = reinterpret_cast<QuadEdges*>(shared)[threadIdx.x / kQuadLanes];
  const int first = thread_index() / kWarpLanes, stride = gridDim.x * kWarps;
  if (threadIdx.x % kQuadLanes == 0) ids = {};
  for (int early = 2; early > 0; --early) advance<Network::kHasGraph>(ids, edges, first - early * stride, stride);
  float* const stashes = reinterpret_cast<float*>(packed + Network::kSteps * Network::kStepBytes);
  Network::begin(tensors);
#pragma unroll 1
  for (int tile = 0; tile < tiles; ++tile) {
    Slice slice{ids, first + tile * stride, stashes + first * Network::kStashValues * kWarpLanes + this_lane() * 4};
    advance<Network::kHasGraph>(ids, edges, slice.number, stride);
    ring.begin_tile();
    Network::run(tensors, edges, slice, ring);
  }
  ptx::wait_for_copies();  // Shared memory must outlive them.
}

}  // namespace gcnrt::network

// Defines the three kernels that a LoadedNetwork launches.
#define GCNRT_NETWORK_KERNELS(Network)                                                                               \
  extern "C" __global__ void gcnrt_network_pack(const __grid_constant__ Network::Tensors tensors, uint8_t* packed) { \
    gcnrt::await_previous_kernel();                                                                                  \
    Network::pack(tensors, blockIdx.x, packed + blockIdx.x * Network::kStepBytes);                                   \
  }                                                                                                                  \
  extern "C" __global__ void __launch_bounds__(Network::kThreads, 1) gcnrt_network(                                  \
      const __grid_constant__ Network::Tensors tensors, gcnrt::network::SortedEdges edges, uint8_t* packed) {        \
    extern __shared__ __align__(gcnrt::network::kCoreBytes) uint8_t shared[];                                        \
    gcnrt::network::run_tiles<Network>(tensors, edges, packed, shared);                                              \
  }                                                                                                                  \
  extern "C" __global__ void gcnrt_network_join(const __grid_constant__ Network::Tensors tensors,                    \
                                                gcnrt::network::SortedEdges edges, int warps) {                      \
    gcnrt::await_previous_kernel();                                                                                  \
    Network::join(tensors, edges, warps, blockIdx.y);                                                                \
  }
