// IdentityCache as Python uses it. While `capture` records, a Witness (gcnrt/graph/identity.py) answers in its place.
#include <torch/csrc/autograd/python_variable.h>

#include "torch/cache.h"
#include "torch/guessing.h"
#include "torch/registry.h"

namespace gcnrt {
namespace {

struct CacheTally {
  int64_t hits = 0, misses = 0;
} cache_tally;

// For the whole process, because a backward pass runs on autograd's own threads. `witnessing` keeps it alive.
py::handle cache_witness;

py::object recording_witness() {
  const auto witness = py::reinterpret_borrow<py::object>(cache_witness);
  return witness && witness.attr("is_recording")().cast<bool>() ? witness : py::object();
}

// Nothing can be read in a recording, so there the tensors stand for their stamps.
py::object stamps_or_tensors(const py::args& args) {
  if (recording_witness()) return args;
  const auto tensors = args.cast<std::vector<at::Tensor>>();
  return py::cast([&] {
    const py::gil_scoped_release released;
    return queue_stamps(tensors);
  }());
}

template <bool kMayGuess>
py::object peek_value(IdentityCache& cache, py::handle owner, py::handle stamps, py::handle key) {
  if (const auto witness = recording_witness()) return witness.attr("peek")(&cache, owner, stamps, key);
  return cache.find(owner, stamps.cast<Stamps>(), key, kMayGuess);
}

void put_value(IdentityCache& cache, py::handle owner, py::handle stamps, py::object key, py::object value) {
  if (const auto witness = recording_witness()) {
    witness.attr("put")(&cache, owner, stamps, key, value);
  } else {
    cache.put(owner, stamps.cast<Stamps>(), key, value);
  }
}

py::object get_value(IdentityCache& cache, py::handle owner, py::handle stamps, py::object key, py::handle build) {
  py::object value = peek_value<true>(cache, owner, stamps, key);
  ++(value.is_none() ? cache_tally.misses : cache_tally.hits);
  if (!value.is_none()) return value;
  const Guessing never(nullptr);  // What a cache will keep must not be made of a stale value.
  put_value(cache, owner, stamps, key, value = build());
  return value;
}

// A layer's whole look-up if all goes well. Otherwise None, and `get_value` knows what to do.
py::object cached_graph(py::handle edge_index, py::handle key) {
  IdentityCache& cache = *graph_cache();
  if (cache_witness || !THPVariable_CheckExact(edge_index.ptr()) || !cache.entry_of(edge_index, key)) return py::none();
  const at::Tensor edges = THPVariable_Unpack(edge_index.ptr());
  if (edges.layout() != at::kStrided) return py::none();
  Stamps stamps;
  {
    const py::gil_scoped_release released;
    const Scope scope(edges.device());
    if (!scope.context().recording) stamps = queue_stamps(scope.context(), {edges});
  }
  py::object graph = stamps.empty() ? py::none() : cache.find(edge_index, stamps, key, true);
  cache_tally.hits += !graph.is_none();
  return graph;
}

py::object unchecked_value(const IdentityCache& cache, py::handle owner, py::handle key) {
  const auto entry = cache.entry_of(owner, key);
  return entry ? py::make_tuple(entry->value, entry->stamps) : py::object(py::none());
}

// So that the collector finds a cycle through a key or a value.
void show_to_collector(PyHeapTypeObject* type) {
  type->ht_type.tp_flags |= Py_TPFLAGS_HAVE_GC;
  type->ht_type.tp_traverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    return py::detail::is_holder_constructed(self) ? py::cast<IdentityCache&>(self).traverse(visit, arg) : 0;
  };
}

const Bindings cache_bindings([](py::module_& module) {
  py::class_<CacheBudget>(module, "Budget").def(py::init<size_t, size_t>(), py::arg("variants"), py::arg("values"));
  py::class_<CacheTally>(module, "Tally")
      .def_readonly("hits", &CacheTally::hits)
      .def_readonly("misses", &CacheTally::misses);
  py::class_<IdentityCache, std::shared_ptr<IdentityCache>>(module, "IdentityCache",
                                                            py::custom_type_setup(show_to_collector))
      .def(py::init<std::optional<CacheBudget>>(), py::arg("budget") = py::none())
      .def_static("__class_getitem__", [](py::handle) { return py::type::of<IdentityCache>(); })
      .def("get", get_value)
      .def("peek", peek_value<false>)
      .def("put", put_value)
      .def("keep_beside", &IdentityCache::keep_beside)
      .def("unchecked", unchecked_value);
  module.attr("tally") = &cache_tally;
  module.attr("graphs") = graph_cache();
  module.attr("BUDGET") = kGraphBudget;
  module.def("cached_graph", cached_graph);
  module.def("queue_stamps", stamps_or_tensors);
  module.def("set_witness", [](py::handle witness) { cache_witness = witness.is_none() ? py::handle() : witness; });
  module.def("is_witnessed", [] { return bool(cache_witness); });
  module.def("find_structure", find_structure, WithoutGil());
  module.def("shared_structure", shared_structure, WithoutGil());
});

}  // namespace
}  // namespace gcnrt
