// Between torch's world and the kernels': contexts, types and memory.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>

#include "common/context.h"
#include "common/scalar.h"
#include "torch/fork.h"

namespace gcnrt {

using OptionalTensor = std::optional<at::Tensor>;

// Makes a device current for as long as it lives, and describes its current stream.
// Take a lock that work on the CPU needs only inside one, which a fork waits for.
class Scope {
 public:
  explicit Scope(c10::Device device);

  const Context& context() const { return context_; }

 private:
  ForkGuard fork_guard_;
  c10::DeviceGuard guard_;
  Context context_;
};

// Of a Context's index.
inline c10::Device device_at(int index) {
  return index == Context::kCpu ? c10::Device(at::kCPU) : c10::Device(at::kCUDA, index);
}

DType dtype_of(at::ScalarType type);
at::ScalarType wide_scalar_type(at::ScalarType type);

// Uninitialised even in deterministic mode, where torch's own would first fill it with NaN.
at::Tensor empty_tensor(at::IntArrayRef sizes, at::ScalarType type, c10::Device device);

// Contiguous, of this type, aligned for vector loads and outside autograd: the same memory where possible.
at::Tensor dense_as(const at::Tensor& tensor, at::ScalarType type);

// A dense tensor's memory, which the result keeps alive. Empty for no tensor.
Bytes share_memory(const OptionalTensor& tensor, at::ScalarType type);

// That a tensor is dense and on the device of its `owner`.
void check_device(const char* name, const at::Tensor& tensor, c10::Device device, const char* owner = "the graph");

// That it is dense, and has the device and the type of x.
void check_like(const char* name, const at::Tensor& tensor, const at::Tensor& x);

// Whether its memory holds its values, which a negated view's and a zero tensor's does not.
inline bool is_readable(const at::Tensor& tensor) { return !tensor.is_neg() && !tensor._is_zerotensor(); }

inline bool is_adjacent(const at::Tensor& tensor, int dim) { return tensor.size(dim) == 1 || tensor.stride(dim) == 1; }

}  // namespace gcnrt
