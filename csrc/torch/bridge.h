// Between torch's world and the kernels': contexts, types and memory.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>

#include "common/context.h"
#include "common/scalar.h"

namespace gcnrt {

using OptionalTensor = std::optional<at::Tensor>;

// Makes a device current for as long as it lives, and describes its current stream.
class Scope {
 public:
  explicit Scope(c10::Device device);

  const Context& context() const { return context_; }

 private:
  c10::DeviceGuard guard_;
  Context context_;
};

DType dtype_of(at::ScalarType type);
at::ScalarType wide_scalar_type(at::ScalarType type);

// Uninitialised even in deterministic mode, where torch's own would first fill it with NaN.
at::Tensor empty_tensor(at::IntArrayRef sizes, at::ScalarType type, c10::Device device);

// Contiguous, of this type, aligned for vector loads and outside autograd: the same memory where possible.
at::Tensor dense_as(const at::Tensor& tensor, at::ScalarType type);

// A dense tensor's memory, which the result keeps alive. Empty for no tensor.
Bytes share_memory(const OptionalTensor& tensor, at::ScalarType type);

void check_device(const char* name, const at::Tensor& tensor, c10::Device device);

}  // namespace gcnrt
