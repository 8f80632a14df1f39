// Quantising, and GEMMs of quantised matrices. No matrix here is empty.
#pragma once

#include "common/context.h"
#include "common/scalar.h"
#include "kernels/mx/variant.h"

namespace gcnrt::mx {

inline constexpr const char* kKernelName = "gcnrt_mx_gemm";  // In what NVRTC compiles.

// Rows of float32, float16 or bfloat16, with adjacent columns.
struct WideRows {
  DType dtype;
  const void* data;
  int64_t stride;  // In elements.
};

// Writes the codes and scales of `out`, which has x's shape.
void quantize_cpu(const Context& context, const WideRows& x, Format format, const Matrix& out);
void quantize_cuda(const Context& context, const WideRows& x, Format format, const Matrix& out);

// Writes contiguous rows of `dtype`.
void dequantize(const Context& context, Format format, const Matrix& matrix, DType dtype, void* out);

// The GPU's arithmetic: the same bits for two int8 operands, and otherwise the same but for the rounding of sums.
void matmul_cpu(const Context& context, const Formats& formats, const Method& method, const Arguments& arguments);

// A compiled variant, loaded on one GPU for the life of the process, since a recorded CUDA graph may name it.
class LoadedGemm {
 public:
  LoadedGemm(const Context& context, const Variant& variant, const void* cubin);

  const Variant& variant() const { return variant_; }
  void run(const Context& context, Arguments arguments) const;

 private:
  Variant variant_;
  int device_;
  void* function_ = nullptr;  // A CUfunction.
};

}  // namespace gcnrt::mx
