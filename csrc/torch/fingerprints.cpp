// A fingerprint is a hash of all that decides what a graph adds to a batch. gcnrt/loader finds its copy on the device
// by it. Zero stands for a graph that cannot be vouched for.
#include <torch/csrc/autograd/python_variable.h>

#include <bit>

#include "common/errors.h"
#include "kernels/collate/pieces.h"
#include "torch/bindings.h"
#include "torch/bridge.h"

namespace gcnrt {
namespace {

// Later versions of torch have no named tensors.
bool has_names(const auto& tensor) {
  if constexpr (requires { tensor.has_names(); }) return tensor.has_names();
  return false;
}

// The fingerprints of one batch's graphs. Tensors on the host and on one GPU are hashed together at the end.
class Fingerprints {
 public:
  Fingerprints(size_t graphs, int gpu) : forms_(graphs, 1), gpu_(gpu) {}

  void mix(size_t graph, uint64_t value) { forms_[graph] = scramble(forms_[graph] ^ value); }
  void refuse(size_t graph) { refused_.push_back(graph); }

  bool can_read(const at::Tensor& tensor) const {
    const bool is_dense = tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor.is_quantized();
    const bool is_plain = is_readable(tensor) && !tensor.is_conj() && !tensor.requires_grad() && !has_names(tensor);
    return is_dense && is_plain && (tensor.is_cpu() || (tensor.is_cuda() && tensor.get_device() == gpu_));
  }

  void add(size_t graph, MemoryPiece piece, bool on_gpu) {
    mix(graph, piece.rows * piece.row_bytes);
    piece.seed = forms_[graph];
    sides_[on_gpu].pieces.push_back(piece);
    sides_[on_gpu].owners.push_back(graph);
  }

  void add(size_t graph, const at::Tensor& given) {
    if (!can_read(given)) return refuse(graph);
    const bool is_whole = given.is_non_overlapping_and_dense(), has_rows = given.dim() == 2 && given.stride(1) == 1;
    const at::Tensor& tensor = kept_.emplace_back(is_whole || has_rows ? given : given.contiguous());
    mix(graph, scramble(uint32_t(tensor.scalar_type()), uint32_t(tensor.dim() * 2 + tensor.is_cuda())));
    for (const int64_t size : tensor.sizes()) mix(graph, size);
    for (const int64_t stride : tensor.strides()) mix(graph, stride);
    const auto* const data = static_cast<const std::byte*>(tensor.const_data_ptr());
    const int64_t item = tensor.element_size();
    if (is_whole || !has_rows) return add(graph, {data, nullptr, 1, 0, tensor.numel() * item, 0}, tensor.is_cuda());
    add(graph, {data, nullptr, tensor.size(0), tensor.stride(0) * item, tensor.size(1) * item, 0}, tensor.is_cuda());
  }

  // Calls `meanwhile`, unless it is None, at most once.
  std::vector<uint64_t> finish(py::handle meanwhile) {
    std::exception_ptr error;
    const auto call = [&, is_due = !meanwhile.is_none()]() mutable {
      if (!std::exchange(is_due, false)) return;
      const py::gil_scoped_acquire acquired;
      try {
        meanwhile();
      } catch (...) {
        error = std::current_exception();
      }
    };
    const std::function<void()> once = call;
    const py::gil_scoped_release released;
    for (const bool on_gpu : {false, true}) {
      const auto& [pieces, owners] = sides_[on_gpu];
      if (pieces.empty()) continue;
      const Scope scope(device_at(on_gpu ? gpu_ : Context::kCpu));
      const auto span = scope.context().span("gcnrt::fingerprints");
      const std::vector<uint64_t> hashes = hash_pieces(scope.context(), pieces, once);
      if (error) std::rethrow_exception(error);
      for (size_t at = 0; at < hashes.size(); ++at) forms_[owners[at]] += hashes[at];
    }
    for (const size_t graph : refused_) forms_[graph] = 0;
    return forms_;
  }

 private:
  struct Side {
    std::vector<MemoryPiece> pieces;
    std::vector<size_t> owners;
  };

  std::vector<uint64_t> forms_;
  int gpu_;
  Side sides_[2];
  std::vector<size_t> refused_;
  std::vector<at::Tensor> kept_;  // Another thread may replace an attribute while it is hashed.
};

uint64_t address_of_type(py::handle value) { return reinterpret_cast<uintptr_t>(Py_TYPE(value.ptr())); }

void add_value(Fingerprints& prints, size_t graph, py::handle value) {
  PyObject* const object = value.ptr();
  prints.mix(graph, address_of_type(value));
  if (Py_TYPE(object) == reinterpret_cast<PyTypeObject*>(THPVariableClass)) {
    prints.add(graph, THPVariable_Unpack(object));
  } else if (PyLong_CheckExact(object) || PyBool_Check(object)) {
    int overflow = 0;
    prints.mix(graph, PyLong_AsLongLongAndOverflow(object, &overflow));
    if (overflow) prints.refuse(graph);
  } else if (PyFloat_CheckExact(object)) {
    prints.mix(graph, std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(object)));
  } else if (PyUnicode_CheckExact(object)) {
    prints.mix(graph, py::hash(value));
  } else {
    prints.refuse(graph);
  }
}

// Of PyG's graphs, which must be of exactly one of `classes` and hold only plain tensors, numbers and strings.
std::vector<uint64_t> of_graphs(const py::list& graphs, const py::set& classes, const py::set& ignored, int gpu,
                                py::handle meanwhile) {
  const auto interned = [](const char* name) {
    return py::reinterpret_steal<py::str>(PyUnicode_InternFromString(name));
  };
  const py::str stores = interned("stores"), key = interned("_key"), mapping = interned("_mapping");
  const bool ignores = !ignored.empty();
  Fingerprints prints(graphs.size(), gpu);
  for (size_t number = 0; number < graphs.size(); ++number) {
    const py::object graph = graphs[number];
    if (!classes.contains(py::type::handle_of(graph))) {
      prints.refuse(number);
      continue;
    }
    prints.mix(number, address_of_type(graph));
    const py::list storages = graph.attr(stores);
    for (const py::handle storage : storages) {
      if (storages.size() > 1) prints.mix(number, py::hash(storage.attr(key)));
      for (const auto [name, value] : py::dict(storage.attr(mapping))) {
        if (ignores && ignored.contains(name)) continue;
        prints.mix(number, py::hash(name));
        add_value(prints, number, value);
      }
    }
  }
  return prints.finish(meanwhile);
}

// (values whose rows are each contiguous, where each graph's rows start on the host, the rows' order on their device)
using RowTable = std::tuple<at::Tensor, at::Tensor, OptionalTensor>;

// Of graphs that lie together in tables. `seed` stands for the tables' names, shapes and types.
std::vector<uint64_t> of_rows(const std::vector<RowTable>& tables, const std::vector<int64_t>& ids, int64_t seed,
                              int gpu, py::handle meanwhile) {
  Fingerprints prints(ids.size(), gpu);
  for (const auto& [values, offsets, order] : tables) {
    if (!prints.can_read(values)) return std::vector<uint64_t>(ids.size());
    const int64_t graphs = offsets.numel() - 1, *const starts = offsets.const_data_ptr<int64_t>();
    require(starts[graphs] == values.size(0), "a data set's tensor has ", values.size(0), " rows, but its graphs have ",
            starts[graphs]);
    const int64_t stride = values.stride(0) * values.element_size();
    const int64_t row_bytes = values.nbytes() / std::max<int64_t>(values.size(0), 1);
    const auto* const data = static_cast<const std::byte*>(values.const_data_ptr());
    const int64_t* const rows = order ? order->const_data_ptr<int64_t>() : nullptr;
    for (size_t number = 0; number < ids.size(); ++number) {
      const int64_t id = ids[number] < 0 ? ids[number] + graphs : ids[number];
      if (id < 0 || id >= graphs) {
        throw IndexError(text("the sampler gave ", ids[number], ", but the data set has ", graphs, " graphs"));
      }
      const int64_t first = starts[id], count = starts[id + 1] - first;
      MemoryPiece piece{data + first * stride, nullptr, count, stride, row_bytes, 0};
      if (rows) {
        piece = {data, rows + first, count, stride, row_bytes, 0};
      } else if (stride == row_bytes) {
        piece = {piece.data, nullptr, 1, 0, count * row_bytes, 0};
      }
      prints.mix(number, seed);
      prints.add(number, piece, values.is_cuda());
    }
  }
  return prints.finish(meanwhile);
}

const Bindings fingerprint_bindings([](py::module_& module) {
  module.def("fingerprints_of_graphs", of_graphs);
  module.def("fingerprints_of_rows", of_rows);
});

}  // namespace
}  // namespace gcnrt
