// Fills stages with Hopper's TMA, which one thread drives. Only for files compiled for sm_90a.
#pragma once

#include "kernels/gemm/tensor_map.cuh"

namespace gcnrt::dense {

class TmaCopier {
 public:
  static constexpr int kThreads = kWarpLanes, kArrivals = 1;

  explicit TmaCopier(const Job& job) {
    for (int index = 0; index < 1 << job.log_classes; ++index) {
      encode(job, kLeft, index);
      if (job.gemm.layout == Layout::kDeep) encode(job, kRight, index);
    }
  }

  __device__ void prepare(const Job& job) const {
    const int side = threadIdx.x / kMostClasses, index = threadIdx.x % kMostClasses;
    if (side <= (job.gemm.layout == Layout::kDeep) && index < 1 << job.log_classes) prefetch_map(maps_[side][index]);
  }

  __device__ void copy_window(const Job& job, Side side, Corner corner, std::byte* to, ptx::Barrier& landed) const {
    if (!is_driver()) return;
    const Box box = box_of(job, side);
    const int lines = job.gemm.layout == Layout::kTall ? job.gemm.rows : job.gemm.depth;
    landed.expect(box.bytes() << job.log_classes);
#pragma unroll 1
    for (int index = 0; index < 1 << job.log_classes; ++index) {
      // A map cannot be empty, so a class with no lines has a made-up one, and is read beyond it.
      const int line = (corner.line >> job.log_classes) + (index >= lines);
      landed.tma_copy_box(to + index * box.bytes(), &maps_[side][index], corner.element, line);
    }
  }

  __device__ void copy(const std::byte* from, int bytes, std::byte* to, ptx::Barrier& landed) const {
    if (!is_driver()) return;
    landed.expect(bytes);
    landed.tma_copy(to, from, bytes);
  }

  __device__ void arrive(ptx::Barrier& landed) const {
    if (is_driver()) landed.arrive();
    __syncwarp();
  }

  __device__ void finish() const {}

 private:
  void encode(const Job& job, Side side, int index) {
    const LineClass found = line_class(job, side, index), lines = found.lines > 0 ? found : line_class(job, side, 0);
    maps_[side][index] = tensor_map(lines, element_bytes(job.gemm.form), box_of(job, side), CU_TENSOR_MAP_SWIZZLE_NONE);
  }

  CUtensorMap maps_[2][kMostClasses] = {};
};

}  // namespace gcnrt::dense
