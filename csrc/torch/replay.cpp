// What `capture` does for every tensor on every replay, which would take Python longer than a small step's GPU work.
#include <ATen/ops/from_blob.h>
#include <c10/util/hash.h>
#include <torch/csrc/autograd/python_variable.h>

#include "torch/bindings.h"

namespace gcnrt {
namespace {

// A hash of all that a recorded kernel assumes of a tensor, but for its values.
size_t placement_of(const at::Tensor& tensor) {
  size_t hash = c10::get_hash(tensor.scalar_type(), tensor.layout(), tensor.requires_grad());
  const auto mix = [&](size_t value) { hash = c10::hash_combine(hash * 0x9E3779B97F4A7C15, value); };
  if (tensor.is_nested()) return hash;
  for (const int64_t size : tensor.sizes()) mix(size);
  if (tensor.is_sparse()) {
    for (const auto& part : {tensor._indices(), tensor._values()}) mix(placement_of(part));
  } else if (tensor.layout() == at::kSparseCsr || tensor.layout() == at::kSparseCsc) {
    const bool by_rows = tensor.layout() == at::kSparseCsr;
    mix(placement_of(by_rows ? tensor.crow_indices() : tensor.ccol_indices()));
    mix(placement_of(by_rows ? tensor.col_indices() : tensor.row_indices()));
    mix(placement_of(tensor.values()));
  } else if (tensor.layout() == at::kStrided && tensor.has_storage()) {
    for (const int64_t stride : tensor.strides()) mix(stride);
    mix(tensor.storage_offset());
    mix(reinterpret_cast<size_t>(tensor.storage().unsafeGetStorageImpl()->_mutable_data_ptr_no_checks().get()));
  }
  return hash;
}

// pybind11's own conversion would ask `isinstance`, and copy each tensor's handle.
std::vector<size_t> placements(const py::list& tensors) {
  std::vector<size_t> hashes;
  hashes.reserve(tensors.size());
  for (const py::handle tensor : tensors) {
    if (!PyObject_TypeCheck(tensor.ptr(), reinterpret_cast<PyTypeObject*>(THPVariableClass))) {
      throw py::type_error("placements takes a list of tensors");
    }
    hashes.push_back(placement_of(THPVariable_Unpack(tensor.ptr())));
  }
  return hashes;
}

// A recording's gradients, lent to their leaves. Each loan has a storage of its own, so that it shows if one is kept.
class LentGradients {
 public:
  LentGradients(std::vector<at::Tensor> leaves, std::vector<at::Tensor> gradients)
      : leaves_(std::move(leaves)), gradients_(std::make_shared<std::vector<at::Tensor>>(std::move(gradients))) {}

  void lend() const {
    for (size_t at = 0; at < leaves_.size(); ++at) lend_to(at);
  }

  // Whether anything but the leaves would see the next replay overwrite them.
  bool are_kept() const {
    std::vector<size_t> taken;
    for (size_t at = 0; at < leaves_.size(); ++at) {
      at::Tensor& held = leaves_[at].mutable_grad();
      if (!held.defined() || !is_loan(held, (*gradients_)[at])) continue;
      held.reset();
      taken.push_back(at);
    }
    const bool kept = gradients_.use_count() > 1;
    for (const size_t at : taken) lend_to(at);
    return kept;
  }

 private:
  static bool is_loan(const at::Tensor& held, const at::Tensor& own) {
    return held.layout() == at::kStrided && held.const_data_ptr() == own.const_data_ptr() &&
           held.strides() == own.strides();
  }

  void lend_to(size_t at) const {
    const c10::InferenceMode ordinary(false);
    const at::Tensor& own = (*gradients_)[at];
    leaves_[at].mutable_grad() = at::for_blob(own.data_ptr(), own.sizes())
                                     .strides(own.strides())
                                     .deleter([lender = gradients_](void*) {})
                                     .options(own.options())
                                     .target_device(own.device())
                                     .make_tensor();
  }

  std::vector<at::Tensor> leaves_;
  std::shared_ptr<std::vector<at::Tensor>> gradients_;
};

const Bindings replay_bindings([](py::module_& module) {
  module.def("placements", placements);
  py::class_<LentGradients>(module, "LentGradients")
      .def(py::init<std::vector<at::Tensor>, std::vector<at::Tensor>>())
      .def("lend", &LentGradients::lend)
      .def("are_kept", &LentGradients::are_kept);
});

}  // namespace
}  // namespace gcnrt
