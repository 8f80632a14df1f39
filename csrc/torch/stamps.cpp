#include "torch/stamps.h"

#include <ATen/core/grad_mode.h>
#include <ATen/record_function.h>

#include "common/errors.h"
#include "graph/checksum.h"
#include "torch/bindings.h"

namespace gcnrt {
namespace {

struct QueuedStamp {
  uint64_t form;
  size_t bytes;
  Checksum values;

  uint64_t read() const {
    at::RecordFunction span(at::RecordScope::FUNCTION);  // No CUDA call shows this wait to a profiler.
    if (span.isActive() && values.mailbox) span.before(std::string("gcnrt::await_checksum"));
    return form + values.read();
  }
};

// The tensor itself if its values fill one aligned region, as a transposed edge list's do. Otherwise a copy.
at::Tensor in_one_region(const at::Tensor& tensor) {
  require(tensor.layout() == at::kStrided, "only a dense tensor has a stamp, but this one's layout is ",
          tensor.layout());
  const bool is_plain = is_readable(tensor) && !tensor.is_conj() && !tensor.unsafeGetTensorImpl()->is_python_dispatch();
  const bool is_ready = is_plain && tensor.is_non_overlapping_and_dense() &&
                        reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) % kPackBytes == 0;
  if (is_ready) return tensor;
  const at::NoGradGuard no_grad;
  at::Tensor copy = empty_tensor(tensor.sizes(), tensor.scalar_type(), tensor.device());
  copy.copy_(tensor);
  return copy;
}

// What gives the bytes of a region their meaning.
uint64_t hash_of_form(const at::Tensor& tensor) {
  uint64_t form = scramble(uint32_t(tensor.scalar_type()), uint32_t(tensor.get_device()));
  for (const int64_t size : tensor.sizes()) form = scramble(form + size);
  if (tensor.is_contiguous()) return form;
  for (const int64_t stride : tensor.strides()) form = scramble(form - stride);
  return form;
}

// Neighbours on one device share a launch.
std::vector<QueuedStamp> queue_stamps(std::vector<at::Tensor> tensors) {
  std::vector<QueuedStamp> stamps;
  stamps.reserve(tensors.size());
  while (stamps.size() < tensors.size()) {
    const c10::Device device = tensors[stamps.size()].device();
    const Scope scope(device);
    const auto span = scope.context().span("gcnrt::checksum");
    std::vector<Region> regions;
    for (size_t at = stamps.size(); at < tensors.size() && tensors[at].device() == device; ++at) {
      const at::Tensor& tensor = tensors[at] = in_one_region(tensors[at]);
      regions.push_back({static_cast<const std::byte*>(tensor.const_data_ptr()), int64_t(tensor.nbytes())});
    }
    for (Checksum& checksum : queue_checksums(scope.context(), regions)) {
      const at::Tensor& tensor = tensors[stamps.size()];
      stamps.push_back({hash_of_form(tensor), tensor.nbytes(), std::move(checksum)});
    }
  }
  return stamps;
}

std::vector<uint64_t> stamps_of(const std::vector<at::Tensor>& tensors) {
  std::vector<uint64_t> stamps;
  for (const QueuedStamp& stamp : queue_stamps(tensors)) stamps.push_back(stamp.read());
  return stamps;
}

const Bindings stamp_bindings([](py::module_& module) {
  py::class_<QueuedStamp>(module, "QueuedChecksum")
      .def_readonly("bytes", &QueuedStamp::bytes)
      .def("read", &QueuedStamp::read, WithoutGil())
      .def(
          "__eq__", [](const QueuedStamp& one, const QueuedStamp& other) { return one.read() == other.read(); },
          py::is_operator(), WithoutGil());
  module.def("checksum", stamp_of, WithoutGil());
  module.def("checksums", stamps_of, WithoutGil());
  module.def(
      "queue_checksums", [](const std::vector<at::Tensor>& tensors) { return queue_stamps(tensors); }, WithoutGil());
});

}  // namespace

uint64_t stamp_of(const at::Tensor& tensor) { return queue_stamps({tensor})[0].read(); }

}  // namespace gcnrt
