// The kernels of a generated network. gcnrt/ops/programs/networks/source.py writes the Network, and only NVRTC compiles
// it.
#pragma once

#include "kernels/edge_network/activations.cuh"
#include "kernels/edge_network/linear.cuh"
#include "kernels/edge_network/ring.cuh"
#include "kernels/edge_network/sums.cuh"

namespace gcnrt::network {

// A block stays, and takes every so-manyth tile. The warps' stashes follow the packed weights.
template <class Network>
__device__ __forceinline__ void run_tiles(const typename Network::Tensors& tensors, const SortedEdges& edges,
                                          uint8_t* packed, uint8_t* shared) {
  constexpr int kWarps = Network::kThreads / kWarpLanes;
  const int tiles = ceil_div(ceil_div(edges.count, kWarps * kSliceRows) - blockIdx.x, gridDim.x);
  await_previous_kernel();
  Ring<Network::kSteps, Network::kStepBytes, Network::kStages, kWarps> ring(shared, packed, tiles);

  Network network;
  Slice slice;
  int number = thread_index() / kWarpLanes;
  float* const stashes = reinterpret_cast<float*>(packed + Network::kSteps * Network::kStepBytes);
  slice.stash = stashes + number * Network::kStashValues * kWarpLanes + this_lane() * 4;
  slice.look_ahead(edges, number);
#pragma unroll 1
  for (int tile = 0; tile < tiles; ++tile) {
    slice.move<Network::kHasGraph>(edges, number);
    slice.look_ahead(edges, number += gridDim.x * kWarps);
    ring.begin_tile();
    network.run(tensors, edges, slice, ring);
  }
  network.finish(tensors);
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
