// The analyzer's types in Python: for explain_kernel, for tests without a GPU, and for fitting the cost model.
#include "analyzer/maxk.h"
#include "kernels/family/workload.h"
#include "kernels/registry.h"
#include "torch/bindings.h"

namespace gcnrt {
namespace {

template <class T>
py::class_<T> record(py::module_& module, const char* name) {
  return py::class_<T>(module, name).def(py::init<>()).def("__copy__", [](const T& value) { return value; });
}

template <class Ranking, class Entry>
auto bind_ranking(py::module_& module, const char* name, const char* entry_name) {
  record<Entry>(module, entry_name)
      .GCNRT_FIELD(Entry, settings)
      .GCNRT_FIELD(Entry, estimated_us)
      .GCNRT_FIELD(Entry, preparation_us)
      .GCNRT_FIELD(Entry, measured_us)
      .GCNRT_FIELD(Entry, repeatable);
  return py::class_<Ranking, std::shared_ptr<Ranking>>(module, name)
      .def_readonly("problem", &Ranking::problem)
      .def_readonly("candidates", &Ranking::candidates);
}

void bind_enums(py::module_& module) {
  py::class_<Family>(module, "Kernel").def_readonly("name", &Family::name);
  py::dict kernels;
  for (const Family* family : kAggregations) kernels[py::str(family->name)] = family;
  module.attr("kernels") = kernels;
  py::enum_<Primitive> primitives(module, "Primitive");
  for (int primitive = 0; primitive <= int(Primitive::kAttentionBySource); ++primitive)
    primitives.value(primitive_name(Primitive(primitive)), Primitive(primitive));
  py::enum_<DType>(module, "DType")
      .value("float32", DType::kFloat32)
      .value("float64", DType::kFloat64)
      .value("float16", DType::kFloat16)
      .value("bfloat16", DType::kBFloat16);
  py::enum_<Reducer>(module, "Reducer")
      .value("sum", Reducer::kSum)
      .value("max", Reducer::kMax)
      .value("min", Reducer::kMin)
      .value("tied", Reducer::kTied);
}

void bind_problem(py::module_& module) {
  record<Degrees>(module, "Degrees")
      .GCNRT_FIELD(Degrees, rows)
      .GCNRT_FIELD(Degrees, edges)
      .GCNRT_FIELD(Degrees, largest)
      .GCNRT_FIELD(Degrees, sum_of_squares);
  record<Census>(module, "Census").GCNRT_FIELD(Census, columns);
  record<Locality>(module, "Locality")
      .GCNRT_FIELD(Locality, known)
      .GCNRT_FIELD(Locality, distances)
      .GCNRT_FIELD(Locality, has_census)
      .GCNRT_FIELD(Locality, census)
      .def("share_beyond", share_beyond);
  record<GraphStats>(module, "GraphStats")
      .GCNRT_FIELD(GraphStats, rows)
      .GCNRT_FIELD(GraphStats, columns)
      .GCNRT_FIELD(GraphStats, edges)
      .GCNRT_FIELD(GraphStats, loops)
      .GCNRT_FIELD(GraphStats, measured)
      .GCNRT_FIELD(GraphStats, symmetric)
      .GCNRT_FIELD(GraphStats, sorted)
      .GCNRT_FIELD(GraphStats, degrees)
      .GCNRT_FIELD(GraphStats, natural)
      .GCNRT_FIELD(GraphStats, by_community);
  record<Device>(module, "Device")
      .GCNRT_FIELD(Device, is_gpu)
      .GCNRT_FIELD(Device, capability)
      .GCNRT_FIELD(Device, processors)
      .GCNRT_FIELD(Device, threads_per_processor)
      .GCNRT_FIELD(Device, cycles_per_us)
      .GCNRT_FIELD(Device, memory_bytes_per_us)
      .GCNRT_FIELD(Device, l2_bytes)
      .GCNRT_FIELD(Device, shared_bytes);
  record<Choice>(module, "Choice")
      .def(py::init(&make_choice))
      .GCNRT_FIELD(Choice, kernel)
      .GCNRT_FIELD(Choice, group_size)
      .GCNRT_FIELD(Choice, threads_per_block)
      .GCNRT_FIELD(Choice, portable);
  record<Request>(module, "Request")
      .GCNRT_FIELD(Request, width)
      .GCNRT_FIELD(Request, dtype)
      .GCNRT_FIELD(Request, reducer)
      .GCNRT_FIELD(Request, packed)
      .GCNRT_FIELD(Request, weighted)
      .GCNRT_FIELD(Request, deterministic)
      .GCNRT_FIELD(Request, allow_tf32)
      .GCNRT_FIELD(Request, choice)
      .GCNRT_FIELD(Request, primitive)
      .GCNRT_FIELD(Request, heads)
      .GCNRT_FIELD(Request, gathered)
      .GCNRT_FIELD(Request, has_csr)
      .GCNRT_FIELD(Request, is_by_rows);
  record<Problem>(module, "Problem")
      .GCNRT_FIELD(Problem, graph)
      .GCNRT_FIELD(Problem, request)
      .GCNRT_FIELD(Problem, device);
}

void bind_decision(py::module_& module) {
  record<RowGroupShape>(module, "RowGroupShape")
      .GCNRT_FIELD(RowGroupShape, lanes)
      .GCNRT_FIELD(RowGroupShape, subwarps)
      .GCNRT_FIELD(RowGroupShape, vectors)
      .GCNRT_FIELD(RowGroupShape, in_flight)
      .GCNRT_FIELD(RowGroupShape, packed);
  record<Settings>(module, "Settings")
      .GCNRT_FIELD(Settings, kernel)
      .GCNRT_FIELD(Settings, group_size)
      .GCNRT_FIELD(Settings, threads_per_block)
      .GCNRT_FIELD(Settings, row_group)
      .GCNRT_FIELD(Settings, rounds)
      .GCNRT_FIELD(Settings, prefetch)
      .GCNRT_FIELD(Settings, tma)
      .GCNRT_FIELD(Settings, algorithm)
      .GCNRT_FIELD(Settings, by_community)
      .GCNRT_FIELD(Settings, by_length)
      .GCNRT_FIELD(Settings, min_column_edges)
      .def("describe",
           [](const Settings& settings, const Device& device) { return settings.kernel->describe(settings, device); });
  bind_ranking<Decision, Candidate>(module, "Decision", "Candidate").def_property_readonly("reason", reason);
}

void bind_maxk_forms(py::module_& module) {
  using namespace maxk;
  py::class_<FormSettings, Settings>(module, "FormSettings")
      .def_property_readonly("form", [](const FormSettings& settings) { return form_name(settings.form); })
      .GCNRT_FIELD(FormSettings, vector_atomics)
      .def("describe", maxk::describe);
  py::class_<SparseRequest>(module, "SparseRequest")
      .GCNRT_FIELD(SparseRequest, dense)
      .GCNRT_FIELD(SparseRequest, k)
      .GCNRT_FIELD(SparseRequest, backward);
  record<SparseProblem>(module, "SparseProblem")
      .GCNRT_FIELD(SparseProblem, by_target)
      .GCNRT_FIELD(SparseProblem, by_source)
      .GCNRT_FIELD(SparseProblem, request)
      .GCNRT_FIELD(SparseProblem, device)
      .def("rank", maxk::rank);
  bind_ranking<FormDecision, FormCandidate>(module, "FormDecision", "FormCandidate")
      .def_property_readonly("kernel",
                             [](const FormDecision& decision) { return form_name(decision.chosen().settings.form); })
      .def_property_readonly("reason", maxk::reason);
}

// (phase, term, resource, coefficient, load) for each charge.
auto itemise(const Problem& problem, const Settings& settings) {
  Charges charges;
  settings.kernel->estimate_us(problem, settings, &charges);
  std::vector<std::tuple<int, const char*, int, double, double>> lines;
  for (const auto& [phase, term, load] : charges)
    lines.emplace_back(phase, term->name, term->resource, term->coefficient, load);
  return lines;
}

}  // namespace

void bind_analyzer(py::module_& module) {
  bind_enums(module);
  bind_problem(module);
  bind_decision(module);
  bind_maxk_forms(module);
  module.def("rank", [](const Problem& problem, bool thorough) {
    return rank(problem, thorough ? Search::kThorough : Search::kQuick);
  });
  module.def("itemise", itemise);
}

}  // namespace gcnrt
