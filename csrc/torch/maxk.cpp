// Sparse features on tensors: their checks, their operators, and their part of the extension module.
#include "torch/maxk.h"

#include "torch/bindings.h"
#include "torch/operators.h"
#include "torch/registry.h"

namespace gcnrt::maxk {
namespace {

thread_local std::shared_ptr<const FormDecision> latest;

at::ScalarType index_type(int64_t width) {
  return width <= kByteColumns ? at::kByte : width <= kMostWidth / 2 ? at::kShort : at::kUInt16;
}

void check_sizes(int64_t k, int64_t width) {
  require(width >= 1 && width <= kMostWidth, "the width is ", width, ", but sparse features need one from 1 to ",
          kMostWidth);
  require(k >= 1 && k <= width, "k is ", k, ", but must be from 1 to the width, ", width);
}

at::Tensor checked_rows(const char* name, const at::Tensor& rows) {
  require(rows.layout() == at::kStrided && rows.dim() == 2, name, " must be a dense matrix, but its shape is ",
          rows.sizes(), " and its layout ", rows.layout());
  return dense_as(rows, rows.scalar_type());
}

// Checked tensors, and the Cbsr that points to them.
struct Sparse {
  at::Tensor values, indices;
  Cbsr cbsr;

  Sparse(const at::Tensor& given_values, const at::Tensor& given_indices, int64_t width)
      : values(checked_rows("values", given_values)), indices(checked_rows("indices", given_indices)) {
    check_sizes(values.size(1), width);
    require(indices.sizes() == values.sizes() && indices.scalar_type() == index_type(width) &&
                indices.device() == values.device(),
            "the indices are ", indices.sizes(), " of ", indices.scalar_type(), " on ", indices.device(),
            ", but must be ", values.sizes(), " of ", index_type(width), " on ", values.device());
    cbsr = {dtype_of(values.scalar_type()),
            values.size(0),
            int(values.size(1)),
            int(width),
            const_cast<void*>(values.const_data_ptr()),
            const_cast<void*>(indices.const_data_ptr())};
  }

  // With values yet to be written from these dense rows.
  Sparse(const at::Tensor& dense, const at::Tensor& indices)
      : Sparse(empty_tensor(indices.sizes(), dense.scalar_type(), dense.device()), indices, dense.size(1)) {}
};

std::shared_ptr<void> span(const Context& context, const char* name, const Cbsr& cbsr) {
  if (!context.begin_span) return nullptr;
  return context.begin_span(text("gcnrt::maxk kernel=", name, " rows=", cbsr.rows, " width=", cbsr.width, " k=", cbsr.k,
                                 " element_bytes=", element_bytes(cbsr.dtype)));
}

std::tuple<at::Tensor, at::Tensor> select_rows(const at::Tensor& given, int64_t k) {
  const Scope scope(given.device());
  const at::Tensor x = checked_rows("x", given);
  check_sizes(k, x.size(1));
  const Sparse kept(x, empty_tensor({x.size(0), k}, index_type(x.size(1)), x.device()));
  const auto named = span(scope.context(), "select", kept.cbsr);
  select(scope.context(), x.const_data_ptr(), kept.cbsr);
  return {kept.values, kept.indices};
}

at::Tensor expand_rows(const at::Tensor& values, const at::Tensor& indices, int64_t width) {
  const Scope scope(values.device());
  const Sparse kept(values, indices, width);
  const at::Tensor dense = empty_tensor({values.size(0), width}, values.scalar_type(), values.device());
  const auto named = span(scope.context(), "expand", kept.cbsr);
  expand(scope.context(), kept.cbsr, dense.mutable_data_ptr());
  return dense;
}

at::Tensor sample_rows(const at::Tensor& given, const at::Tensor& indices) {
  const Scope scope(given.device());
  const at::Tensor dense = checked_rows("dense", given);
  const Sparse kept(dense, indices);
  require(dense.size(0) == indices.size(0), "dense has ", dense.size(0), " rows, but indices has ", indices.size(0));
  const auto named = span(scope.context(), "sample", kept.cbsr);
  sample(scope.context(), dense.const_data_ptr(), kept.cbsr);
  return kept.values;
}

void check_row_count(const char* name, const at::Tensor& rows, const Graph& graph, Direction side) {
  check_device(name, rows, graph.device());
  const int nodes = graph.structure()->topology.rows(side);
  if (rows.size(0) == nodes) return;
  const std::string message =
      text(name, " has ", rows.size(0), " rows, but the graph has ", nodes, side == kForward ? " target" : " source",
           " nodes. Do they belong together? A Graph made without num_nodes ends at its largest id");
  if (rows.size(0) < nodes) throw IndexError(message);
  throw ValueError(message);
}

// All that a profiler needs to know of the call.
std::string span_name(const FormDecision& decision) {
  const auto& [by_target, by_source, request, device] = decision.problem;
  const GraphStats& graph = request.backward ? by_source : by_target;
  return text("gcnrt::maxk_aggregate kernel=", form_name(decision.chosen().settings.form),
              " transposed=", int(request.backward), " rows=", graph.rows, " columns=", graph.columns,
              " edges=", graph.edges, " width=", request.dense.width, " k=", request.k,
              " element_bytes=", element_bytes(request.dense.dtype));
}

void multiply(const Graph& graph, const Sparse& kept, const at::Tensor& dense, const TensorEpilogue& epilogue,
              Direction direction, const Choice& choice, const std::optional<FormSettings>& settings) {
  check_row_count("x", kept.values, graph, kBackward);
  check_row_count("the gradient", dense, graph, kForward);
  if ((direction == kForward ? dense : kept.values).numel() == 0) return;
  const auto in_context = [&](const Context& context, const Matrix& matrix, const Request& request) {
    const HeldEpilogue held(epilogue, wide_scalar_type(dense.scalar_type()));
    const SparseCall call{matrix, kept.cbsr, const_cast<void*>(dense.const_data_ptr()), held.view(), request};
    if (settings) return run(context, call, *settings);
    latest = decide(context, call);
    const auto named = context.begin_span ? context.begin_span(span_name(*latest)) : nullptr;
    run(context, call, latest->chosen().settings);
  };
  with_request(graph, kept.cbsr.width, dense.scalar_type(), direction == kBackward, choice, in_context);
}

// Calls body(context, call) for a call that has no arrays.
template <class Body>
auto with_shape(const Graph& graph, int64_t width, int64_t k, at::ScalarType type, bool backward, const Choice& choice,
                const Body& body) {
  check_sizes(k, width);
  const Cbsr shape{dtype_of(type), graph.structure()->topology.rows(kBackward), int(k), int(width)};
  return with_request(graph, width, type, backward, choice,
                      [&](const Context& context, const Matrix& matrix, const Request& request) {
                        return body(context, SparseCall{matrix, shape, nullptr, {}, request});
                      });
}

at::Tensor aggregate_op(const at::Tensor& edge_index, int64_t sources, int64_t targets, const at::Tensor& values,
                        const at::Tensor& indices, int64_t width, const OptionalTensor& edge_weight,
                        const OptionalTensor& loop_weight, const OptionalTensor& bias, std::string_view norm,
                        bool transposed, std::string_view kernel, int64_t group_size, int64_t threads_per_block,
                        bool portable, bool exact) {
  const Graph graph(find_structure(edge_index, sources, targets), parse_norm(norm), edge_weight, loop_weight);
  const Choice choice = make_choice(kernel, group_size, threads_per_block, portable, exact);
  if (!transposed) return spgemm(graph, values, indices, width, {bias}, choice, std::nullopt);
  require(!bias && values.dim() == 2 && values.size(1) == width, "transposed, x must have ", width,
          " columns, and there can be no bias");
  return sspmm(graph, values, indices, choice, std::nullopt);
}

const Bindings maxk_bindings([](py::module_& module) {
  module.def("spgemm", spgemm, WithoutGil());
  module.def("sspmm", sspmm, WithoutGil());
  module.def("last_maxk_decision", [] { return std::const_pointer_cast<FormDecision>(latest); });
  module.def(
      "explain_maxk",
      [](const Graph& graph, int64_t width, int64_t k, at::ScalarType type, bool backward, const Choice& choice) {
        return std::const_pointer_cast<FormDecision>(with_shape(graph, width, k, type, backward, choice, explain));
      },
      WithoutGil());
  module.def(
      "maxk_problem",
      [](const Graph& graph, int64_t width, int64_t k, at::ScalarType type, bool backward, const Choice& choice) {
        return with_shape(graph, width, k, type, backward, choice, [](const Context& context, const SparseCall& call) {
          return problem_of(context, call, true);
        });
      },
      WithoutGil());
});

}  // namespace

at::Tensor spgemm(const Graph& graph, const at::Tensor& values, const at::Tensor& indices, int64_t width,
                  const TensorEpilogue& epilogue, const Choice& choice, const std::optional<FormSettings>& settings) {
  check_device("x", values, graph.device());
  const Scope scope(graph.device());
  const Sparse kept(values, indices, width);
  const at::Tensor y =
      empty_tensor({graph.structure()->topology.rows(kForward), width}, values.scalar_type(), graph.device());
  check_epilogue(epilogue, y.sizes(), y.scalar_type(), y.device());
  multiply(graph, kept, y, epilogue, kForward, choice, settings);
  return y;
}

at::Tensor sspmm(const Graph& graph, const at::Tensor& gradient, const at::Tensor& indices, const Choice& choice,
                 const std::optional<FormSettings>& settings) {
  check_device("the gradient", gradient, graph.device());
  const Scope scope(graph.device());
  const at::Tensor dense = checked_rows("the gradient", gradient);
  const Sparse kept(dense, indices);
  multiply(graph, kept, dense, {}, kBackward, choice, settings);
  return kept.values;
}

TORCH_LIBRARY_FRAGMENT(gcnrt, library) {
  define_operator(library, select_rows, Synchronises::kNo, "maxk(Tensor x, SymInt k) -> (Tensor, Tensor)");
  define_operator(library, expand_rows, Synchronises::kNo,
                  "maxk_expand(Tensor values, Tensor indices, SymInt width) -> Tensor");
  define_operator(library, sample_rows, Synchronises::kNo, "maxk_sample(Tensor dense, Tensor indices) -> Tensor");
  define_operator(library, aggregate_op, Synchronises::kYes,
                  "maxk_aggregate(Tensor edge_index, SymInt sources, SymInt targets, Tensor x, Tensor indices, SymInt "
                  "width, Tensor? edge_weight, Tensor? loop_weight, Tensor? bias, str norm, bool transposed, str "
                  "kernel, int group_size, int threads_per_block, bool portable, bool exact) -> Tensor");
}

}  // namespace gcnrt::maxk
