// The extension module, for eager calls. gcnrt/_native/_C.pyi describes it.
#include <torch/csrc/Exceptions.h>

#include "common/cpu_isa.h"
#include "common/errors.h"
#include "common/gpu.h"
#include "common/image.h"
#include "runtime/decide.h"
#include "torch/bindings.h"
#include "torch/primitives.h"
#include "torch/recorder.h"
#include "torch/registry.h"

namespace gcnrt {

void bind_analyzer(py::module_& module);

namespace {

std::shared_ptr<Decision> for_python(const std::shared_ptr<const Decision>& decision) {
  return std::const_pointer_cast<Decision>(decision);
}

std::shared_ptr<Decision> explain_graph(const Graph& graph, int64_t width, at::ScalarType type, bool transposed,
                                        const Choice& choice) {
  return for_python(with_request(graph, width, type, transposed, choice, explain));
}

void optimize_graph(const Graph& graph, int64_t width, at::ScalarType type, bool transposed, const Choice& choice) {
  with_request(graph, width, type, transposed, choice, optimize);
}

Problem problem_of(const Graph& graph, int64_t width, at::ScalarType type, bool thorough) {
  return with_request(graph, width, type, false, {},
                      [&](const Context& context, const Matrix& matrix, const Request& request) {
                        return Problem{measure(context, matrix.topology(), matrix.side(), {thorough, thorough}),
                                       request, describe_device(context)};
                      });
}

// Runs given settings into y and returns their time. The settings must come from `rank`: they are not checked.
double time_settings(const Graph& graph, const at::Tensor& x, const at::Tensor& y, const Settings& settings,
                     double budget_us) {
  const Topology& topology = graph.structure()->topology;
  check_device("x", x, graph.device());
  check_device("y", y, graph.device());
  require(x.dim() == 2 && x.size(0) == topology.columns(kForward) && x.is_contiguous() && y.is_contiguous() &&
              y.sizes() == at::IntArrayRef{topology.rows(kForward), x.size(1)} && y.scalar_type() == x.scalar_type(),
          "x and y must be contiguous, of one type and width, and fit the graph");
  return with_request(graph, x.size(1), x.scalar_type(), false, {},
                      [&](const Context& context, const Matrix& matrix, const Request& request) {
                        const Call call{matrix, operands_for(x, y), nullptr, request.allow_tf32};
                        return time_us(context, [&] { run(context, call, settings); }, {budget_us});
                      });
}

void bind_graph(py::module_& module) {
  py::class_<Structure, std::shared_ptr<Structure>>(module, "Structure")
      .def("edge_index", lend_edge_index, WithoutGil())
      .def("is_adopted", [](const Structure& structure) { return structure.topology.ready() != nullptr; })
      .def("may_have_loops",
           [](const Structure& structure) {
             const Topology& topology = structure.topology;
             const bool are_counted =
                 topology.measured() && !topology.ready() && topology.rows(kForward) == topology.rows(kBackward);
             return !are_counted || topology.stats(kForward).loops > 0;
           })
      .def("may_repeat_loops", [](const Structure& structure) {
        return structure.topology.has_repeated_loops() || !structure.topology.measured();
      });
  py::class_<Graph>(module, "Graph")
      .def(py::init([](std::shared_ptr<Structure> structure, std::string_view norm, OptionalTensor edge_weight,
                       OptionalTensor loop_weight) {
        return std::make_unique<Graph>(std::move(structure), parse_norm(norm), std::move(edge_weight),
                                       std::move(loop_weight));
      }))
      .def("explain", explain_graph, WithoutGil())
      .def("optimize", optimize_graph, WithoutGil())
      .def("problem", problem_of, WithoutGil())
      .def("time_us", time_settings, WithoutGil());
  module.def("build_structure", build_structure, WithoutGil());
  module.def("raise_if_recording_met_bad_index", raise_if_recording_met_bad_index);
}

void bind_recorder(py::module_& module) {
  module.def("set_warming_up", set_warming_up);
  py::class_<Keeper>(module, "Keeper").def(py::init<>()).def("close", &Keeper::close, WithoutGil());
}

void bind_primitives(py::module_& module) {
  module.def(
      "aggregate",
      [](const Graph& graph, const at::Tensor& x, const TensorEpilogue& epilogue, bool transposed,
         const Choice& choice) { return aggregate(graph, x, epilogue, Reducer::kSum, Direction(transposed), choice); },
      WithoutGil());
  module.def("last_decision", [] { return for_python(last_decision()); });
}

}  // namespace
}  // namespace gcnrt

PYBIND11_MODULE(_C, module) {
  namespace py = pybind11;
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(thrown);
    } catch (const gcnrt::OutOfMemory& error) {
      py::set_error(py::module_::import("torch").attr("OutOfMemoryError"), error.what());
    } catch (const c10::Error&) {
      torch::translate_exception_to_python(std::current_exception());
    }
  });
  module.attr("with_cuda") = gcnrt::kWithCuda;
  module.def("has_image", []([[maybe_unused]] int device) {
    if constexpr (gcnrt::kWithCuda) return gcnrt::gpu::has_image(device);
    return false;
  });
  module.def("running_capability", [](int capability) {
    if constexpr (gcnrt::kWithCuda) return gcnrt::gpu::running_capability(capability);
    return capability;
  });
  module.def("cpu_isa", gcnrt::cpu_isa_name);
  gcnrt::bind_analyzer(module);
  gcnrt::bind_graph(module);
  gcnrt::bind_recorder(module);
  gcnrt::bind_primitives(module);
  for (const auto bind : gcnrt::Bindings::all()) bind(module);
}
