"""A layer with a root weight on a sampled graph, where only the first rows have neighbours."""

from typing import Any

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.choice import Choice, native_choice
from gcnrt.graph import native_graph
from gcnrt.graph.graph import Graph
from gcnrt.graph.leading import count_backward_pass
from gcnrt.ops.direct import Sum
from gcnrt.ops.fused import is_last_derivative
from gcnrt.ops.primitive import bare_apply

PRODUCTS_PER_GATHER = 16  # Multiply-adds of a matrix product that take as long as one element of one edge.
MOST_PUSHES = 4  # A graph that has more backward passes than this is being reused, and earns a transposed CSR.


def _aggregates_first(graph: Graph, width_in: int, width_out: int) -> bool:
    spared_products = (graph.num_sources - graph.num_targets) * width_in * width_out
    return spared_products >= PRODUCTS_PER_GATHER * graph.num_edges * (width_in - width_out)


def _may_push(product: Sum, dtype: torch.dtype) -> bool:
    """Whether to scatter the gradient straight into the root's, with atomics. It counts the call."""
    passes, choice = count_backward_pass(product.graph), product.choice
    is_free = choice.kernel == "auto" and not choice.group_size and not torch.are_deterministic_algorithms_enabled()
    return passes <= MOST_PUSHES and is_free and dtype.itemsize >= 4


class Rooted(torch.autograd.Function):
    """One node, so that the root's gradient is added where the neighbours' lies. `root` is None if it is x."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, root: Tensor | None, weight: Tensor, root_weight: Tensor, bias: Tensor | None, product: Sum
    ) -> Tensor:
        native, choice = native_graph(product.graph, product.mean), native_choice(product.choice)
        first = _aggregates_first(product.graph, weight.shape[1], weight.shape[0])
        y, sums = C.rooted(native, x, x if root is None else root, weight, root_weight, bias, first, choice)
        ctx.call = product, first, native, choice
        ctx.save_for_backward(x, root, weight, root_weight, sums)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        x, own_root, weight, root_weight, sums = ctx.saved_tensors
        (product, first, native, choice), wanted = ctx.call, ctx.needs_input_grad[:5]
        root, root_is_x = x if own_root is None else own_root, own_root is None
        if is_last_derivative(gradient):
            pushes = first and wanted[0] and _may_push(product, gradient.dtype)
            tensors = gradient, sums if first else x, root, weight, root_weight
            return *C.rooted_backward(native, *tensors, wanted, root_is_x, first, pushes, choice), None
        of_near, of_root = gradient[: product.graph.num_targets], gradient @ root_weight
        of_x = product.differentiably(of_near @ weight, transposed=True)
        of_weights = of_near.t() @ product.differentiably(x), gradient.t() @ root
        gradients = of_x + of_root if root_is_x else of_x, of_root, *of_weights, gradient.sum(0)
        return *(each if wants else None for each, wants in zip(gradients, wanted, strict=True)), None


_apply = bare_apply(Rooted)


def rooted(
    graph: Graph, x: Tensor, root: Tensor, weights: tuple[Tensor, Tensor, Tensor | None], reduce: str, choice: Choice
) -> Tensor:
    """root @ root_weight.T + bias, plus reduce(x) @ weight.T in as many first rows as the graph has.

    `weights` is (weight, root_weight, bias). For eager code, a sum or a mean, and plain matrices of one type.
    """
    return _apply(x, None if root is x else root, *weights, Sum(graph, reduce == "mean", choice))
