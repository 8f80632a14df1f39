"""The eager path for sums with constant weights: one autograd node, and one call into C++ each way."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.choice import Choice, native_choice
from gcnrt.graph import implies_loops, native_graph, operator_args
from gcnrt.graph.graph import Graph
from gcnrt.ops import sparse_product
from gcnrt.ops.fused import is_last_derivative
from gcnrt.ops.primitive import bare_apply
from gcnrt.ops.unused_rows import unused_sources, unused_targets, zeroed


class Sum(NamedTuple):
    """A linear map from sources to targets, and how to run it."""

    graph: Graph
    mean: bool
    choice: Choice

    def differentiably(self, x: Tensor, bias: Tensor | None = None, transposed: bool = False) -> Tensor:
        *edges, weight, loop_weight, norm = operator_args(self.graph, self.mean)
        return sparse_product.aggregate(*edges, x, weight, loop_weight, bias, norm, "sum", transposed, *self.choice)


class Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor | None, product: Sum) -> Tensor:
        ctx.product = product
        return C.aggregate(native_graph(product.graph, product.mean), x, bias, False, native_choice(product.choice))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        graph, mean, choice = ctx.product
        of_x = None
        if ctx.needs_input_grad[0] and is_last_derivative(gradient):
            of_x = C.aggregate(native_graph(graph, mean), gradient, None, True, native_choice(choice))
        elif ctx.needs_input_grad[0]:
            of_x = ctx.product.differentiably(gradient, transposed=True)
        return of_x, gradient.sum(0) if ctx.needs_input_grad[1] else None, None


class AggregateLinear(torch.autograd.Function):
    """`is_reordered` says that the layer is defined in the other order than that of `aggregate_first`."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        product: Sum,
        aggregate_first: bool,
        is_reordered: bool,
    ) -> Tensor:
        native, choice = native_graph(product.graph, product.mean), native_choice(product.choice)
        ctx.call = product, aggregate_first, is_reordered and not implies_loops(product.graph), native, choice
        result, sums = C.project_and_aggregate(native, x, weight, bias, aggregate_first, choice)
        # Once it is aggregated, x is needed only for a second derivative.
        ctx.save_for_backward(x if sums is None or x.requires_grad else None, weight, sums)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        x, weight, sums = ctx.saved_tensors
        (product, first, is_reordered, native, choice), wanted = ctx.call, ctx.needs_input_grad[:3]
        if is_last_derivative(gradient):
            gradients = C.project_and_aggregate_backward(
                native, gradient, sums if first else x, weight, first, is_reordered, wanted, choice
            )
            return *gradients, None, None, None
        if first:
            of_x = product.differentiably(gradient @ weight, transposed=True) if wanted[0] else None
            of_sums = zeroed(gradient, unused_targets(product.graph)) if is_reordered else gradient
            of_weight = of_sums.t() @ (sums if x is None else product.differentiably(x))
        else:
            gathered = product.differentiably(gradient, transposed=True)
            rows = zeroed(x, unused_sources(product.graph)) if is_reordered else x
            of_x, of_weight = gathered @ weight, gathered.t() @ rows
        return of_x, of_weight, gradient.sum(0) if wanted[2] else None, None, None, None


aggregate, aggregate_linear = bare_apply(Aggregate), bare_apply(AggregateLinear)
