// Aggregation of sparse features on tensors: [sources, k] values and their columns.
#pragma once

#include "runtime/maxk.h"
#include "torch/primitives.h"

namespace gcnrt::maxk {

// [targets, width]. `settings` replace the analyzer's choice, for tests and benchmarks. They must come from `rank`.
at::Tensor spgemm(const Graph& graph, const at::Tensor& values, const at::Tensor& indices, int64_t width,
                  const TensorEpilogue& epilogue, const Choice& choice,
                  const std::optional<FormSettings>& settings = std::nullopt);

// The gradient of the values.
at::Tensor sspmm(const Graph& graph, const at::Tensor& gradient, const at::Tensor& indices, const Choice& choice,
                 const std::optional<FormSettings>& settings = std::nullopt);

}  // namespace gcnrt::maxk
