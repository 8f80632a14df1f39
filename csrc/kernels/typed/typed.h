// GEMMs in which each row's type picks the weight. Heads lie side by side in a row, each with its own matrix.
#pragma once

#include "common/context.h"
#include "common/device.h"
#include "common/scalar.h"
#include "kernels/typed/segments.h"

namespace gcnrt {

// A matrix whose columns are adjacent, read or written in the order of the Segments.
struct TypedRows {
  const void* data = nullptr;
  int64_t stride = 0;          // In elements. It may be zero.
  int rows = 0;                // Of `data`.
  int width = 0;               // Of one head.
  const int* index = nullptr;  // The row at each position; null for the position itself.

  // Negative for an index out of range, which reads as zeros and is not written.
  GCNRT_HD int row_at(int position) const {
    const int row = index ? index[position] : position;
    return row < rows ? row : -1;
  }
};

// [types, heads, in, out]. Strides are in elements.
struct TypedWeights {
  const void* data = nullptr;
  int64_t type_stride = 0, head_stride = 0;
  int64_t line_stride = 0;
  bool transposed = false;  // A line of adjacent elements runs along `in`, not `out`.
};

// y[p, h] = x[p, h] @ weights[type of p, h] + bias[type of p, h]
struct TypedGemm {
  DType dtype;
  Segments segments;
  int heads;
  TypedRows x, y;  // y is contiguous and aligned.
  TypedWeights weights;
  const void* bias;  // Contiguous, of the features' type; or null.
  bool accumulates;  // The result is added to what y holds.
};

// result[t, h] = the sum over type t's rows p of the outer product of left[p, h] and right[p, h], which is the weights'
// gradient. Pieces are summed apart and then in order, so a large type is shared out and every run gives the same bits.
struct TypedOuter {
  DType dtype;
  Segments segments;
  int heads;
  TypedRows left, right;
  void* result;              // Contiguous [types, heads, left.width, right.width].
  void* partials = nullptr;  // Wide, [segments.partials(), heads, left.width, right.width].

  GCNRT_HD int64_t matrix_size() const { return int64_t{left.width} * right.width; }
};

// Each sets the pieces' size itself. The result must not be empty.
void typed_gemm_cpu(const Context& context, TypedGemm gemm);
void typed_gemm_cuda(const Context& context, TypedGemm gemm);
void typed_outer_cpu(const Context& context, TypedOuter outer);
void typed_outer_cuda(const Context& context, TypedOuter outer);

// Products are summed in runs of this many, and then the runs, which keeps long sums as accurate as a BLAS's.
inline constexpr int kTypedRunLength = 128;

}  // namespace gcnrt
