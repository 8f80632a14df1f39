// Activations without branches. With so few warps, a lane's values must be worked on side by side.
#pragma once

#include "kernels/edge_network/instructions.cuh"

namespace gcnrt::network {

__device__ __forceinline__ float sigmoid(float x) { return ptx::reciprocal(1 + exp(-x)); }

// log(1 + exp(x)) is max(x, 0) + 2 atanh(s), where s is at most a third, so eight terms of the series are enough.
__device__ __forceinline__ float softplus(float x, float threshold) {
  const float power = exp(-fabs(x)), twice_s = power * ptx::reciprocal(fma(power, 0.5f, 1.f));
  const float square = twice_s * twice_s;
  float series = 0;
#pragma unroll
  for (int n = 7; n > 0; --n) series = fma(series, square, 1.f / ((2 * n + 1) << 2 * n));
  const float rest = fma(twice_s * square, series, twice_s);
  return fmax(x, 0.f) + (x > threshold ? fmin(x, 0.f) : rest);
}

}  // namespace gcnrt::network
