// Fills stages with Hopper's TMA, which one thread drives. Only for files compiled for sm_90a.
#pragma once

#include <cuda.h>

#include "common/launch.cuh"
#include "common/ptx.cuh"
#include "kernels/gemm/lines.h"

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
    if (side <= (job.gemm.layout == Layout::kDeep) && index < 1 << job.log_classes)
      asm volatile("prefetch.tensormap [%0];" ::"l"(&maps_[side][index]) : "memory");
  }

  __device__ void copy_window(const Job& job, Side side, Corner corner, std::byte* to, ptx::Barrier& landed) const {
#if __CUDA_ARCH__ >= 900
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
#endif
  }

  __device__ void copy(const std::byte* from, int bytes, std::byte* to, ptx::Barrier& landed) const {
#if __CUDA_ARCH__ >= 900
    if (!is_driver()) return;
    landed.expect(bytes);
    landed.tma_copy(to, from, bytes);
#endif
  }

  __device__ void arrive(ptx::Barrier& landed) const {
    if (is_driver()) landed.arrive();
    __syncwarp();
  }

  __device__ void finish() const {}

 private:
  // For the one warp that copies. The election tells the compiler that there is only one.
  __device__ static bool is_driver() {
    uint32_t elected;
    asm volatile("{ .reg .pred one; elect.sync _|one, 0xffffffff; selp.b32 %0, 1, 0, one; }" : "=r"(elected));
    return elected;
  }

  // The extension is not linked to the driver, so that it also loads where there is none.
  static auto find_encoder() {
    void* function = nullptr;
#if CUDART_VERSION >= 12050
    check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault));
#else
    check(cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault));
#endif
    require<RuntimeError>(function != nullptr, "this CUDA driver lacks cuTensorMapEncodeTiled; update it");
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
  }

  void encode(const Job& job, Side side, int index) {
    static const auto encoder = find_encoder();
    const int size = element_bytes(job.gemm.form);
    const LineClass found = line_class(job, side, index), lines = found.lines > 0 ? found : line_class(job, side, 0);
    const Box box = box_of(job, side);
    const cuuint64_t sizes[] = {cuuint64_t(lines.bytes / size), cuuint64_t(lines.lines)};
    const cuuint64_t stride = lines.lines > 1 ? lines.stride : kPackBytes;
    const cuuint32_t box_sizes[] = {cuuint32_t(box.pitch / size), cuuint32_t(box.lines)}, steps[] = {1, 1};
    const auto run = [&] {
      return encoder(&maps_[side][index], size == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT32,
                     2, reinterpret_cast<void*>(lines.address), sizes, &stride, box_sizes, steps,
                     CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                     CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    };
    CUresult status = run();
    if (status == CUDA_ERROR_INVALID_CONTEXT) {  // A thread has none before its first call into the runtime.
      int device = 0;
      check(cudaGetDevice(&device));
      check(cudaSetDevice(device));
      status = run();
    }
    require<RuntimeError>(status == CUDA_SUCCESS, "CUDA error ", int(status), " in gcnrt, describing ", lines.lines,
                          " lines that are ", lines.stride, " bytes apart; use kernel=\"torch\"");
  }

  CUtensorMap maps_[2][kMostClasses] = {};
};

}  // namespace gcnrt::dense
