#include "common/image.h"
#include "common/launch.cuh"

namespace gcnrt::gpu {
namespace {

// It is compiled for the same architectures as every portable kernel.
__global__ void image_probe() {}

}  // namespace

bool has_image(int device) {
  auto mode = cudaStreamCaptureModeRelaxed;  // A stream may be recording.
  cudaFuncAttributes attributes{};
  int current = device;
  cudaError_t status = cudaGetDevice(&current);
  if (status == cudaSuccess && current != device) status = cudaSetDevice(device);
  if (status == cudaSuccess) {
    cudaThreadExchangeStreamCaptureMode(&mode);
    status = cudaFuncGetAttributes(&attributes, image_probe);
    cudaThreadExchangeStreamCaptureMode(&mode);
    if (current != device) cudaSetDevice(current);
  }
  if (status == cudaErrorMemoryAllocation) check(status);  // That may pass, and so is no answer.
  cudaGetLastError();
  return status == cudaSuccess;
}

}  // namespace gcnrt::gpu
