// Lets each family of kernels add its own functions to the extension module, from its own file.
#pragma once

#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include "torch/epilogue.h"

namespace gcnrt {

namespace py = pybind11;

// Graphs have locks, and freeing a tensor may need the GIL: no one may wait for one while holding the other.
using WithoutGil = py::call_guard<py::gil_scoped_release>;

#define GCNRT_FIELD(type, name) def_readwrite(#name, &type::name)

// A global `const Bindings name([](py::module_& module) { ... })` is called once the shared types are bound.
class Bindings {
 public:
  using Bind = void (*)(py::module_&);

  explicit Bindings(Bind bind) { all().push_back(bind); }

  static std::vector<Bind>& all() {
    static std::vector<Bind> binds;
    return binds;
  }
};

}  // namespace gcnrt

// In Python an epilogue is None, a bias alone, or (bias, residual, keep, the activation's name, keep_scale).
template <>
struct pybind11::detail::type_caster<gcnrt::TensorEpilogue> {
  PYBIND11_TYPE_CASTER(gcnrt::TensorEpilogue, const_name("Epilogue"));

  bool load(handle source, bool convert) {
    using gcnrt::OptionalTensor;
    if (!isinstance<tuple>(source)) {
      make_caster<OptionalTensor> bias;
      if (!bias.load(source, convert)) return false;
      value.bias = cast_op<OptionalTensor&&>(std::move(bias));
      return true;
    }
    using Parts = std::tuple<OptionalTensor, OptionalTensor, OptionalTensor, std::string, double>;
    make_caster<Parts> parts;
    if (!parts.load(source, convert)) return false;
    const auto [bias, residual, keep, activation, keep_scale] = cast_op<Parts>(std::move(parts));
    value = {bias, residual, keep, gcnrt::activation_named(activation), keep_scale};
    return true;
  }
};
