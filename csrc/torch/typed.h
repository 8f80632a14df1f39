// Typed GEMMs on tensors, with their arguments checked. None of them knows of autograd.
#pragma once

#include <array>

#include "torch/bridge.h"

namespace gcnrt {

// The rows of a GEMM, sorted by type, are its positions.
struct TypedOrder {
  OptionalTensor offsets;  // int32: where each type starts, and then the end. None for a single type.
  OptionalTensor index;    // int32: the row at each position. None for the position itself.
  // Whether to refuse them unless they cover each row once. A GPU checks only the offsets, and a later call raises.
  bool checked = false;
};

struct GemmForm {
  bool permutes = false;    // Position p writes row index[p] of the result, and not row p.
  bool transposed = false;  // Each matrix of the weight is.
  OptionalTensor bias = {};
  OptionalTensor onto = {};  // A contiguous tensor to add the result to.
};

// Position p reads row index[p] of x. The weight is [types, in, out] or [types, heads, in, out], or for a single type
// [in, out].
at::Tensor typed_gemm(const at::Tensor& x, const at::Tensor& weight, const TypedOrder& order,
                      const GemmForm& form = {});

// The result has a weight's `sizes`. Position p reads row index[p] of the operands that are `indexed`, else row p.
at::Tensor typed_outer(const at::Tensor& left, const at::Tensor& right, at::IntArrayRef sizes, const TypedOrder& order,
                       std::array<bool, 2> indexed = {true, true});

// The two for a single type, or nothing unless they are so small that the host's time outweighs cuBLAS's speed.
OptionalTensor small_gemm(const at::Tensor& x, const at::Tensor& weight, const GemmForm& form);
OptionalTensor small_outer(const at::Tensor& left, const at::Tensor& right);

}  // namespace gcnrt
