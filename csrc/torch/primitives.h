// Aggregation on tensors, with its arguments checked, and the operators of it and of its gradients.
#pragma once

#include "runtime/run.h"
#include "torch/epilogue.h"
#include "torch/graph.h"

namespace gcnrt {

// [columns, width] -> [rows, width] of the direction.
at::Tensor aggregate(const Graph& graph, const at::Tensor& x, const TensorEpilogue& epilogue, Reducer reducer,
                     Direction direction, const Choice& choice);

// The request that a contiguous x of this width and type would make, under torch's current flags.
Request request_for(const Context& context, const Weighting& weighting, int64_t width, at::ScalarType type,
                    const Choice& choice);

// Calls body(context, matrix, request) for a contiguous x of this width and type.
template <class Body>
auto with_request(const Graph& graph, int64_t width, at::ScalarType type, bool transposed, const Choice& choice,
                  const Body& body) {
  const Scope scope(graph.device());
  const auto weighting = graph.weighting(scope.context(), type);
  return body(scope.context(), Matrix{*graph.structure(), *weighting, Direction(transposed)},
              request_for(scope.context(), *weighting, width, type, choice));
}

// The operands for x and y as they are: both two-dimensional, with columns adjacent.
Operands operands_for(const at::Tensor& x, const at::Tensor& y);

}  // namespace gcnrt
