#include "torch/primitives.h"

#include <ATen/Context.h>
#include <ATen/ops/ones.h>

#include "common/errors.h"
#include "kernels/edge/edge_dot.h"
#include "kernels/edge/first_winner.h"
#include "runtime/decide.h"
#include "torch/operators.h"
#include "torch/registry.h"

namespace gcnrt {
namespace {

const char* nodes_named(const Topology& topology, Direction rows) {
  return topology.rows(kForward) == topology.rows(kBackward) ? " nodes"
         : rows == kForward                                  ? " target nodes"
                                                             : " source nodes";
}

// `rows` is the direction whose rows the features belong to.
void check_features(const char* name, const at::Tensor& features, const Graph& graph, Direction rows) {
  const Topology& topology = graph.structure()->topology;
  check_device(name, features, graph.device());
  dtype_of(features.scalar_type());
  require(features.dim() == 2, name, " must have shape [nodes, width], but its shape is ", features.sizes());
  require(features.size(1) <= kMostColumns, name, " has ", features.size(1), " columns, but the limit is ",
          kMostColumns, ", of all members of a batch together");
  if (features.size(0) == topology.rows(rows)) return;
  const std::string message = text(name, " has ", features.size(0), " rows, but the graph has ", topology.rows(rows),
                                   nodes_named(topology, rows),
                                   ". Do they belong together? A Graph made without "
                                   "num_nodes ends at its largest id");
  if (features.size(0) < topology.rows(rows)) throw IndexError(message);
  throw ValueError(message);
}

at::Tensor checked_like(const char* name, const at::Tensor& features, const at::Tensor& model, const Graph& graph,
                        Direction rows) {
  check_features(name, features, graph, rows);
  require(features.size(1) == model.size(1) && features.scalar_type() == model.scalar_type(), name, " has ",
          features.size(1), " columns of ", features.scalar_type(), ", but needs ", model.size(1), " of ",
          model.scalar_type());
  return dense_as(features, features.scalar_type());
}

// The kernels take any distance between rows, but none between columns.
at::Tensor with_adjacent_columns(const at::Tensor& x) {
  const bool usable = (x.size(1) == 1 || x.stride(1) == 1) && x.stride(0) <= 16 * kMostColumns && is_readable(x);
  return usable ? x : dense_as(x, x.scalar_type());
}

// The forward call of a maximum or a minimum, whose ties share the gradient.
struct Extremes {
  at::Tensor inputs, results;
  OptionalTensor edge_weight;
};

// Checked Extremes, with the memory that `ties` points to.
struct DenseExtremes {
  at::Tensor inputs, results;
  Graph weighted;
  std::shared_ptr<const Weighting> weighting;

  DenseExtremes(const Context& context, const Graph& graph, const Extremes& extremes, const at::Tensor& model)
      : inputs(checked_like("inputs", extremes.inputs, model, graph, kBackward)),
        results(checked_like("extremes", extremes.results, model, graph, kForward)),
        weighted(graph.structure(), Norm::kNone, extremes.edge_weight, std::nullopt),
        weighting(weighted.weighting(context, model.scalar_type())) {}

  Ties ties(Direction direction) const {
    return {inputs.const_data_ptr(), results.const_data_ptr(), weighting->factors().weights.data(),
            direction == kBackward};
  }
};

at::Tensor reduce_rows(const Context& context, const Graph& graph, const at::Tensor& features,
                       const TensorEpilogue& epilogue, Reducer reducer, Direction direction, const Choice& choice,
                       const DenseExtremes* extremes) {
  const at::Tensor x = with_adjacent_columns(features);
  const at::Tensor y =
      empty_tensor({graph.structure()->topology.rows(direction), x.size(1)}, x.scalar_type(), x.device());
  if (y.numel() == 0) return y;
  const HeldEpilogue held(epilogue, wide_scalar_type(x.scalar_type()));
  const auto weighting = graph.weighting(context, x.scalar_type());
  Request request = request_for(context, *weighting, x.size(1), x.scalar_type(), choice);
  Call call{{*graph.structure(), *weighting, direction}, operands_for(x, y), nullptr, request.allow_tf32};
  request.reducer = call.operands.reducer = reducer;
  request.packed = call.operands.x_packed;
  call.operands.epilogue = held.view();
  if (extremes) {
    call.operands.ties = extremes->ties(direction);
    call.tie_weights = extremes->weighting.get();
  }
  decide_and_run(context, call.matrix, request, runner_of(call));
  return y;
}

Reducer parse_reducer(std::string_view name) {
  if (name == "sum") return Reducer::kSum;
  if (name == "max") return Reducer::kMax;
  require(name == "min", "reducer is '", name, "', but must be sum, max or min");
  return Reducer::kMin;
}

at::Tensor aggregate_op(const at::Tensor& edge_index, int64_t sources, int64_t targets, const at::Tensor& x,
                        const OptionalTensor& edge_weight, const OptionalTensor& loop_weight,
                        const OptionalTensor& bias, std::string_view norm, std::string_view reducer, bool transposed,
                        std::string_view kernel, int64_t group_size, int64_t threads_per_block, bool portable,
                        bool exact) {
  const Graph graph(find_structure(edge_index, sources, targets), parse_norm(norm), edge_weight, loop_weight);
  return aggregate(graph, x, {bias}, parse_reducer(reducer), Direction(transposed),
                   make_choice(kernel, group_size, threads_per_block, portable, exact));
}

// A sum over just the (edge, column) pairs that attained the extremes.
at::Tensor aggregate_tied_op(const at::Tensor& edge_index, const at::Tensor& x, const OptionalTensor& edge_weight,
                             const at::Tensor& inputs, const at::Tensor& extremes, const OptionalTensor& tie_weight,
                             bool transposed) {
  // Both sets of weights must follow the same CSR, which an unweighted symmetric graph would not.
  const OptionalTensor weight = tie_weight && !edge_weight ? at::ones(tie_weight->sizes(), x.options()) : edge_weight;
  const Graph graph(find_structure(edge_index, inputs.size(0), extremes.size(0)), Norm::kNone, weight, std::nullopt);
  check_features("x", x, graph, transposed ? kForward : kBackward);
  const Scope scope(graph.device());
  const DenseExtremes dense(scope.context(), graph, {inputs, extremes, tie_weight}, x);
  return reduce_rows(scope.context(), graph, x, {}, Reducer::kTied, Direction(transposed), {}, &dense);
}

// [edges], of the Wide type.
at::Tensor edge_dot(const Graph& graph, const at::Tensor& at_sources, const at::Tensor& at_targets,
                    const std::optional<Extremes>& extremes) {
  const Scope scope(graph.device());
  const Context& context = scope.context();
  Topology& topology = graph.structure()->topology;
  const at::Tensor left = checked_like("at_sources", at_sources, at_sources, graph, kBackward);
  const at::Tensor right = checked_like("at_targets", at_targets, left, graph, kForward);
  std::optional<DenseExtremes> dense;
  if (extremes) dense.emplace(context, graph, *extremes, left);
  const at::Tensor result = empty_tensor({topology.edge_count()}, wide_scalar_type(left.scalar_type()), graph.device());
  if (left.size(1) == 0 || result.numel() == 0) return result.zero_();
  const auto weighting = graph.weighting(context, left.scalar_type());
  // Where no CSR is amortised, neither is a sort for this.
  const Buffer<int> visits =
      topology.has_csr(context, kForward) ? topology.edge_order(context, kForward) : Buffer<int>{};
  const auto span = context.span("gcnrt::edge_dots");
  const EdgeDot dot{dtype_of(left.scalar_type()),
                    int(left.size(1)),
                    topology.edges(context, kForward),
                    visits.data(),
                    left.const_data_ptr(),
                    right.const_data_ptr(),
                    weighting->factors().row_scale(kForward),
                    dense ? dense->ties(kForward) : Ties{},
                    result.mutable_data_ptr()};
  if (!context.on_gpu()) {
    edge_dot_cpu(context, dot);
  } else if constexpr (kWithCuda) {
    edge_dot_cuda(context, dot);
  }
  return result;
}

at::Tensor edge_dot_op(const at::Tensor& edge_index, const at::Tensor& at_sources, const at::Tensor& at_targets,
                       bool mean) {
  const Graph graph(find_structure(edge_index, at_sources.size(0), at_targets.size(0)),
                    mean ? Norm::kMean : Norm::kNone, std::nullopt, std::nullopt);
  return edge_dot(graph, at_sources, at_targets, std::nullopt);
}

at::Tensor edge_dot_tied_op(const at::Tensor& edge_index, const at::Tensor& at_sources, const at::Tensor& at_targets,
                            const at::Tensor& inputs, const at::Tensor& extremes, const OptionalTensor& tie_weight) {
  return edge_dot(plain_graph(edge_index, inputs.size(0), extremes.size(0)), at_sources, at_targets,
                  Extremes{inputs, extremes, tie_weight});
}

// int32 [targets, width].
at::Tensor first_winner_op(const at::Tensor& edge_index, const at::Tensor& inputs, const at::Tensor& extremes,
                           const OptionalTensor& tie_weight) {
  const Graph graph = plain_graph(edge_index, inputs.size(0), extremes.size(0));
  const Scope scope(graph.device());
  const DenseExtremes dense(scope.context(), graph, {inputs, extremes, tie_weight}, inputs);
  const at::Tensor winners = empty_tensor(dense.results.sizes(), at::kInt, graph.device());
  first_winner(scope.context(), dtype_of(dense.inputs.scalar_type()),
               graph.structure()->topology.edges(scope.context(), kForward), dense.ties(kForward), winners.size(0),
               winners.size(1), winners.mutable_data_ptr<int>());
  return winners;
}

}  // namespace

Request request_for(const Context& context, const Weighting& weighting, int64_t width, at::ScalarType type,
                    const Choice& choice) {
  require(width >= 1 && width <= kMostColumns, "width is ", width, ", but must be from 1 to ", kMostColumns);
  const at::Context& flags = at::globalContext();
  Request request;
  request.width = width;
  request.dtype = dtype_of(type);
  request.packed = width * element_bytes(request.dtype) % kPackBytes == 0;
  request.weighted = weighting.has_edge_weights();
  request.deterministic = flags.deterministicAlgorithms();
  request.allow_tf32 =
      context.on_gpu() && !choice.exact && type == at::kFloat &&
      flags.float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL) == at::Float32Precision::TF32;
  request.choice = choice;
  return request;
}

Operands operands_for(const at::Tensor& x, const at::Tensor& y) {
  Operands operands;
  operands.dtype = dtype_of(x.scalar_type());
  operands.rows = y.size(0);
  operands.x_rows = x.size(0);
  operands.width = x.size(1);
  operands.x = x.const_data_ptr();
  operands.x_stride = x.stride(0);
  const uintptr_t offsets = reinterpret_cast<uintptr_t>(operands.x) | (x.size(1) | x.stride(0)) * x.element_size();
  operands.x_packed = offsets % kPackBytes == 0;
  operands.y = y.mutable_data_ptr();
  return operands;
}

at::Tensor aggregate(const Graph& graph, const at::Tensor& x, const TensorEpilogue& epilogue, Reducer reducer,
                     Direction direction, const Choice& choice) {
  check_features("x", x, graph, direction == kForward ? kBackward : kForward);
  require(reducer == Reducer::kSum || (graph.is_plain() && epilogue.is_empty() && direction == kForward),
          "max and min take no norm, loop_weight, bias or other epilogue, and cannot be transposed");
  check_epilogue(epilogue, {graph.structure()->topology.rows(direction), x.size(1)}, x.scalar_type(), graph.device());
  const Scope scope(graph.device());
  return reduce_rows(scope.context(), graph, x, epilogue, reducer, direction, choice, nullptr);
}

TORCH_LIBRARY(gcnrt, library) {
  define_operator(library, aggregate_op, Synchronises::kYes,
                  "aggregate(Tensor edge_index, SymInt sources, SymInt targets, Tensor x, Tensor? edge_weight, Tensor? "
                  "loop_weight, Tensor? bias, str norm, str reducer, bool transposed, str kernel, int group_size, int "
                  "threads_per_block, bool portable, bool exact) -> Tensor");
  define_operator(library, aggregate_tied_op, Synchronises::kYes,
                  "aggregate_tied(Tensor edge_index, Tensor x, Tensor? edge_weight, Tensor inputs, Tensor extremes, "
                  "Tensor? tie_weight, bool transposed) -> Tensor");
  define_operator(library, edge_dot_op, Synchronises::kYes,
                  "edge_dot(Tensor edge_index, Tensor at_sources, Tensor at_targets, bool mean) -> Tensor");
  define_operator(library, edge_dot_tied_op, Synchronises::kYes,
                  "edge_dot_tied(Tensor edge_index, Tensor at_sources, Tensor at_targets, Tensor inputs, Tensor "
                  "extremes, Tensor? tie_weight) -> Tensor");
  define_operator(library, first_winner_op, Synchronises::kYes,
                  "first_winner(Tensor edge_index, Tensor inputs, Tensor extremes, Tensor? tie_weight) -> Tensor");
}

}  // namespace gcnrt
