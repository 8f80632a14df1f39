// Describes a matrix to Hopper's TMA.
#pragma once

#include <cuda.h>

#include "common/launch.cuh"
#include "kernels/gemm/lines.h"

namespace gcnrt::dense {

// The extension is not linked to the driver, so that it also loads where there is none.
inline auto find_encoder() {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault));
#else
  check(cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault));
#endif
  require<RuntimeError>(function != nullptr, "this CUDA driver lacks cuTensorMapEncodeTiled; update it");
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
}

// Of elements of `size` bytes. What lies outside the lines is read as zeros, and is not written.
inline CUtensorMap tensor_map(const LineClass& lines, int size, Box box, CUtensorMapSwizzle swizzle) {
  static const auto encoder = find_encoder();
  CUtensorMap map{};
  const cuuint64_t sizes[] = {cuuint64_t(lines.bytes / size), cuuint64_t(lines.lines)};
  const cuuint64_t stride = lines.lines > 1 ? lines.stride : kPackBytes;
  const cuuint32_t box_sizes[] = {cuuint32_t(box.pitch / size), cuuint32_t(box.lines)}, steps[] = {1, 1};
  const auto run = [&] {
    return encoder(&map, size == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT32, 2,
                   reinterpret_cast<void*>(lines.address), sizes, &stride, box_sizes, steps,
                   CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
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
  return map;
}

__device__ inline void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// True in one lane of a whole warp. The election tells the compiler that there is only one.
__device__ inline bool is_driver() {
  uint32_t elected;
  asm volatile("{ .reg .pred one; elect.sync _|one, 0xffffffff; selp.b32 %0, 1, 0, one; }" : "=r"(elected));
  return elected;
}

}  // namespace gcnrt::dense
