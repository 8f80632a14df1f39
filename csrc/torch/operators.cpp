// The primitives as torch operators, for torch.compile, export and torch.func. They take tensors alone, and find the
// graph through the registry. gcnrt/ops registers their fake tensor rules and gradients.
#include "torch/operators.h"

#include "torch/primitives.h"
#include "torch/registry.h"

namespace gcnrt {
namespace {

at::Tensor aggregate_op(const at::Tensor& edge_index, int64_t sources, int64_t targets, const at::Tensor& x,
                        const OptionalTensor& edge_weight, const OptionalTensor& loop_weight,
                        const OptionalTensor& bias, std::string_view norm, std::string_view reducer, bool transposed,
                        std::string_view kernel, int64_t group_size, int64_t threads_per_block, bool portable,
                        bool exact) {
  return with_torch_errors([&] {
    const Graph graph(find_structure(edge_index, sources, targets), parse_norm(norm), edge_weight, loop_weight);
    return aggregate(graph, x, {bias}, parse_reducer(reducer), Direction(transposed),
                     make_choice(kernel, group_size, threads_per_block, portable, exact));
  });
}

at::Tensor aggregate_tied_op(const at::Tensor& edge_index, const at::Tensor& x, const OptionalTensor& edge_weight,
                             const at::Tensor& inputs, const at::Tensor& extremes, const OptionalTensor& tie_weight,
                             bool transposed) {
  return with_torch_errors([&] {
    const Graph graph(find_structure(edge_index, inputs.size(0), extremes.size(0)), Norm::kNone, edge_weight,
                      std::nullopt);
    return aggregate_tied(graph, x, {inputs, extremes, tie_weight}, Direction(transposed), {});
  });
}

at::Tensor edge_dot_op(const at::Tensor& edge_index, const at::Tensor& at_sources, const at::Tensor& at_targets,
                       bool mean) {
  return with_torch_errors([&] {
    const Graph graph(find_structure(edge_index, at_sources.size(0), at_targets.size(0)),
                      mean ? Norm::kMean : Norm::kNone, std::nullopt, std::nullopt);
    return edge_dot(graph, at_sources, at_targets, std::nullopt);
  });
}

at::Tensor edge_dot_tied_op(const at::Tensor& edge_index, const at::Tensor& at_sources, const at::Tensor& at_targets,
                            const at::Tensor& inputs, const at::Tensor& extremes, const OptionalTensor& tie_weight) {
  return with_torch_errors([&] {
    return edge_dot(plain_graph(edge_index, inputs.size(0), extremes.size(0)), at_sources, at_targets,
                    Extremes{inputs, extremes, tie_weight});
  });
}

at::Tensor first_winner_op(const at::Tensor& edge_index, const at::Tensor& inputs, const at::Tensor& extremes,
                           const OptionalTensor& tie_weight) {
  return with_torch_errors([&] {
    return first_winner(plain_graph(edge_index, inputs.size(0), extremes.size(0)), {inputs, extremes, tie_weight});
  });
}

}  // namespace

TORCH_LIBRARY(gcnrt, library) {
  library.set_python_module("gcnrt.ops");
  const std::vector<at::Tag> tags = graph_operator_tags();
  library.def(
      "aggregate(Tensor edge_index, SymInt sources, SymInt targets, Tensor x, Tensor? edge_weight, "
      "Tensor? loop_weight, Tensor? bias, str norm, str reducer, bool transposed, str kernel, int group_size, "
      "int threads_per_block, bool portable, bool exact) -> Tensor",
      tags);
  library.def(
      "aggregate_tied(Tensor edge_index, Tensor x, Tensor? edge_weight, Tensor inputs, Tensor extremes, "
      "Tensor? tie_weight, bool transposed) -> Tensor",
      tags);
  library.def("edge_dot(Tensor edge_index, Tensor at_sources, Tensor at_targets, bool mean) -> Tensor", tags);
  library.def(
      "edge_dot_tied(Tensor edge_index, Tensor at_sources, Tensor at_targets, Tensor inputs, Tensor extremes, "
      "Tensor? tie_weight) -> Tensor",
      tags);
  library.def("first_winner(Tensor edge_index, Tensor inputs, Tensor extremes, Tensor? tie_weight) -> Tensor", tags);
}

TORCH_LIBRARY_IMPL(gcnrt, CompositeExplicitAutograd, library) {
  library.impl("aggregate", aggregate_op);
  library.impl("aggregate_tied", aggregate_tied_op);
  library.impl("edge_dot", edge_dot_op);
  library.impl("edge_dot_tied", edge_dot_tied_op);
  library.impl("first_winner", first_winner_op);
}

}  // namespace gcnrt
