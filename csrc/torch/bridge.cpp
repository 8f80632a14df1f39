#include "torch/bridge.h"

#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <ATen/record_function.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "common/errors.h"
#include "common/gpu.h"
#include "graph/topology.h"
#include "torch/recorder.h"

namespace gcnrt {
namespace {

c10::Allocator& allocator_for(bool on_gpu) {
  return *c10::GetAllocator(on_gpu ? c10::DeviceType::CUDA : c10::DeviceType::CPU);
}

std::shared_ptr<void> begin_span(std::string name) {
  const auto span = std::make_shared<at::RecordFunction>(at::RecordScope::FUNCTION);
  if (span->isActive()) span->before(name);
  return span;
}

std::shared_ptr<void> allocation_span() { return at::hasCallbacks() ? begin_span("gcnrt::allocate") : nullptr; }

std::shared_ptr<void> allocate(int device, size_t bytes) {
  if (bytes == 0) return nullptr;
  const auto span = allocation_span();
  try {
    const auto owner = std::make_shared<c10::DataPtr>(allocator_for(device != Context::kCpu).allocate(bytes));
    return {owner, owner->get()};
  } catch (const c10::OutOfMemoryError& error) {
    throw OutOfMemory(error.what_without_backtrace());
  } catch (const c10::Error& error) {
    if (device != Context::kCpu) throw;
    throw OutOfMemory(error.what_without_backtrace());  // The CPU's allocator has no class of its own for this.
  }
}

c10::Device checked(c10::Device device) {
  require<RuntimeError>(device.is_cpu() || device.is_cuda(), "gcnrt runs on the CPU and on CUDA GPUs, not on ", device);
  require<RuntimeError>(device.is_cpu() || kWithCuda, "the tensors are on ", device,
                        ", but gcnrt was built without CUDA because no CUDA compiler was found. Install one, for "
                        "example with `pip install 'gcnrt[nvcc]'`; `gcnrt doctor` shows the build");
  return device;
}

}  // namespace

Scope::Scope(c10::Device device) : guard_(checked(device)) {
  context_.allocate = allocate;
  context_.begin_span = at::hasCallbacks() ? begin_span : nullptr;
  if (device.is_cpu()) {
    context_.threads = at::get_num_threads();
  } else if constexpr (kWithCuda) {
    if (!device.has_index()) device = guard_.current_device();
    context_.device = device.index();
    context_.stream = c10::impl::VirtualGuardImpl(device.type()).getStream(device).native_handle();
    context_.recording = gpu::recording_id(context_.stream);
    context_.tune_now = is_warming_up();
    raise_if_recording_met_bad_index();
  }
}

DType dtype_of(at::ScalarType type) {
  switch (type) {
    case at::kFloat:
      return DType::kFloat32;
    case at::kDouble:
      return DType::kFloat64;
    case at::kHalf:
      return DType::kFloat16;
    case at::kBFloat16:
      return DType::kBFloat16;
    default:
      C10_THROW_ERROR(TypeError, text("features must be float32, float64, float16 or bfloat16, but these are torch.",
                                      c10::getDtypeNames(type).first));
  }
}

at::ScalarType wide_scalar_type(at::ScalarType type) { return type == at::kDouble ? at::kDouble : at::kFloat; }

at::Tensor empty_tensor(at::IntArrayRef sizes, at::ScalarType type, c10::Device device) {
  const auto span = allocation_span();
  const c10::DeviceGuard guard(device);  // The allocator serves the current GPU.
  const c10::DispatchKeySet keys(device.is_cuda() ? c10::DispatchKey::CUDA : c10::DispatchKey::CPU);
  return at::detail::empty_generic(sizes, &allocator_for(device.is_cuda()), keys, type, std::nullopt);
}

at::Tensor dense_as(const at::Tensor& tensor, at::ScalarType type) {
  const bool ready = tensor.scalar_type() == type && tensor.is_contiguous() && is_readable(tensor) &&
                     reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) % kPackBytes == 0;
  return ready ? tensor : empty_tensor(tensor.sizes(), type, tensor.device()).copy_(tensor.detach());
}

Bytes share_memory(const OptionalTensor& tensor, at::ScalarType type) {
  if (!tensor || tensor->numel() == 0) return {};
  const at::Tensor dense = dense_as(*tensor, type);
  const auto owner = std::make_shared<c10::Storage>(dense.storage());
  return {std::shared_ptr<void>(owner, const_cast<void*>(dense.const_data_ptr())),
          static_cast<int64_t>(dense.nbytes())};
}

void check_device(const char* name, const at::Tensor& tensor, c10::Device device, const char* owner) {
  require<RuntimeError>(tensor.device() == device, name, " is on ", tensor.device(), ", but ", owner, " is on ", device,
                        "; move one of them with .to()");
  require(tensor.layout() == at::kStrided, name, " must be a dense tensor, but its layout is ", tensor.layout());
}

void check_like(const char* name, const at::Tensor& tensor, const at::Tensor& x) {
  check_device(name, tensor, x.device(), "x");
  if (tensor.scalar_type() == x.scalar_type()) return;
  throw RuntimeError(text(name, " holds torch.", c10::getDtypeNames(tensor.scalar_type()).first, ", but x holds torch.",
                          c10::getDtypeNames(x.scalar_type()).first, "; convert one of them with .to()"));
}

}  // namespace gcnrt
