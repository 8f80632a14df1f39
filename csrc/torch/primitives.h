// The primitives on tensors, with their arguments checked. None of them knows of autograd.
#pragma once

#include "runtime/run.h"
#include "torch/epilogue.h"
#include "torch/graph.h"

namespace gcnrt {

Reducer parse_reducer(std::string_view name);

// The forward call of a maximum or a minimum, whose ties share the gradient.
struct Extremes {
  at::Tensor inputs, results;
  OptionalTensor edge_weight;
};

// [columns, width] -> [rows, width] of the direction.
at::Tensor aggregate(const Graph& graph, const at::Tensor& x, const TensorEpilogue& epilogue, Reducer reducer,
                     Direction direction, const Choice& choice);

// A sum over just the (edge, column) pairs that attained the extremes.
at::Tensor aggregate_tied(const Graph& graph, const at::Tensor& x, const Extremes& extremes, Direction direction,
                          const Choice& choice);

// [edges], of the Wide type.
at::Tensor edge_dot(const Graph& graph, const at::Tensor& at_sources, const at::Tensor& at_targets,
                    const std::optional<Extremes>& extremes);

// int32 [targets, width].
at::Tensor first_winner(const Graph& graph, const Extremes& extremes);

// The request that a contiguous x of this width and type would make, under torch's current flags.
Request request_for(const Context& context, const Weighting& weighting, int64_t width, at::ScalarType type,
                    const Choice& choice);

// The operands for x and y as they are: both two-dimensional, with columns adjacent.
Operands operands_for(const at::Tensor& x, const at::Tensor& y);

}  // namespace gcnrt
