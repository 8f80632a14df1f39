// The GPU's half of a generated pass. Only NVRTC compiles it.
#pragma once

#include "kernels/edge_pass/lane.cuh"
#include "kernels/edge_pass/rows.cuh"
#include "kernels/edge_program/pass.h"

namespace gcnrt {

// A Seating (see run.cuh) whose numbers the compiler knows.
template <int kHeads, int kWidth, int kLanes>
struct FixedSeating {
  __device__ static constexpr int64_t threads_per_item() { return kHeads * kLanes; }

  template <class Lane>
  __device__ Lane seat(int64_t& item) const {
    const uint64_t thread = thread_index();
    const unsigned seat = thread % threads_per_item();
    item = thread / threads_per_item();
    return {int(seat / kLanes), kWidth, int(seat % kLanes), kLanes};
  }
};

}  // namespace gcnrt

// Defines the two kernels that a LoadedProgram launches.
#define GCNRT_PROGRAM_KERNELS(Pass, Seats)                                                                         \
  extern "C" __global__ void __launch_bounds__(gcnrt::kMostPassThreads, Pass::kResidentBlocks) gcnrt_edge_program( \
      Pass::Tensors tensors, gcnrt::EdgeTypes types, gcnrt::Traversal traversal, Pass::Lane::W* parts) {           \
    gcnrt::visit_rows(Pass{tensors, types, traversal.indptr}, traversal, Seats{}, {parts, Pass::kKeptValues});     \
  }                                                                                                                \
  extern "C" __global__ void __launch_bounds__(gcnrt::kMostPassThreads) gcnrt_edge_program_join(                   \
      Pass::Tensors tensors, gcnrt::EdgeTypes types, gcnrt::Traversal traversal, Pass::Lane::W* parts) {           \
    gcnrt::join_rows(Pass{tensors, types, traversal.indptr}, traversal, Seats{}, {parts, Pass::kKeptValues});      \
  }
