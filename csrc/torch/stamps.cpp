#include "torch/stamps.h"

#include <ATen/core/grad_mode.h>
#include <ATen/record_function.h>

#include <algorithm>

#include "common/errors.h"
#include "graph/topology.h"
#include "torch/bindings.h"

namespace gcnrt {
namespace {

// The tensor itself if its values fill one aligned region, as a transposed edge list's do. Otherwise a copy.
at::Tensor in_one_region(const at::Tensor& tensor) {
  require(tensor.layout() == at::kStrided, "only a dense tensor has a stamp, but this one's layout is ",
          tensor.layout());
  const bool is_plain = is_readable(tensor) && !tensor.is_conj() && !tensor.unsafeGetTensorImpl()->is_python_dispatch();
  const bool is_ready = is_plain && tensor.is_non_overlapping_and_dense() &&
                        reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) % kPackBytes == 0;
  if (is_ready) return tensor;
  for (const int64_t size : tensor.sizes())  // Before an expanded tensor is copied.
    require(size <= kMostEdges, "a tensor has shape ", tensor.sizes(), ", but the limit is ", kMostEdges, " each way");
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

std::vector<uint64_t> read_stamps(const std::vector<at::Tensor>& tensors) {
  std::vector<uint64_t> values;
  for (const auto& stamp : queue_stamps(tensors)) values.push_back(stamp->read());
  return values;
}

const Bindings stamp_bindings([](py::module_& module) {
  py::class_<Stamp, std::shared_ptr<Stamp>>(module, "Stamp").def("read", &Stamp::read, WithoutGil());
  module.def("stamps_of", read_stamps, WithoutGil());
});

}  // namespace

uint64_t Stamp::read() const {
  at::RecordFunction span(at::RecordScope::FUNCTION);  // No CUDA call shows this wait to a profiler.
  if (span.isActive() && values.mailbox) span.before(std::string("gcnrt::await_checksum"));
  return form + values.read();
}

Stamps queue_stamps(const Context& context, std::vector<at::Tensor> tensors) {
  const auto span = context.span("gcnrt::checksum");
  std::vector<Region> regions;
  for (at::Tensor& tensor : tensors) {
    tensor = in_one_region(tensor);
    regions.push_back({static_cast<const std::byte*>(tensor.const_data_ptr()), int64_t(tensor.nbytes())});
  }
  Stamps stamps;
  for (Checksum& checksum : queue_checksums(context, regions)) {
    const at::Tensor& tensor = tensors[stamps.size()];
    stamps.emplace_back(new Stamp{hash_of_form(tensor), tensor.nbytes(), std::move(checksum)});
  }
  return stamps;
}

Stamps queue_stamps(const std::vector<at::Tensor>& tensors) {
  Stamps stamps;
  for (auto first = tensors.begin(); first != tensors.end(); first = tensors.begin() + stamps.size()) {
    const auto last = std::find_if(first, tensors.end(), [&](auto& each) { return each.device() != first->device(); });
    const Scope scope(first->device());
    std::ranges::move(queue_stamps(scope.context(), {first, last}), std::back_inserter(stamps));
  }
  return stamps;
}

}  // namespace gcnrt
