// Launching kernels and checking CUDA's return codes.
#pragma once

#include <cuda_runtime.h>

#include "common/context.h"
#include "common/errors.h"
#include "common/gpu.h"
#include "common/ptx.cuh"

#ifndef __maxnreg__
#error "gcnrt needs nvcc 12.4 or later"
#endif

namespace gcnrt {

inline constexpr unsigned kWholeWarp = 0xffffffff;

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears the error, so that the next call is not blamed for it.
  throw RuntimeError(text("CUDA error in gcnrt: ", cudaGetErrorString(status)));
}

inline cudaStream_t stream_of(const Context& context) { return static_cast<cudaStream_t>(context.stream); }

struct Grid {
  int64_t blocks;
  int threads;
  int64_t tiles = 1;  // The slowest dimension.
  size_t shared_bytes = 0;
};

template <class... Parameters, class... Arguments>
void launch(const Context& context, void (*kernel)(Parameters...), const Grid& grid, const Arguments&... arguments) {
  if (grid.blocks == 0) return;
  require(grid.blocks <= INT32_MAX && grid.tiles <= UINT16_MAX, "this call needs ", grid.blocks, " x ", grid.tiles,
          " thread blocks, more than CUDA launches; raise threads_per_block or split the columns");
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(grid.blocks, grid.tiles);
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream_of(context);
  config.attrs = &overlap;
  config.numAttrs = gpu::runs_hopper_code(context.device);
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

__device__ inline int64_t thread_index() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

}  // namespace gcnrt
