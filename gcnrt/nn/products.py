"""Aggregation next to a layer's linear maps: fused where nobody could tell, and with PyG's result types."""

from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import float32_precision, has_global_hooks, has_hooks, is_autocast
from gcnrt.choice import Choice
from gcnrt.graph import Graph, is_normalized, weight_type
from gcnrt.modes import is_eager
from gcnrt.nn.pyg import Linear
from gcnrt.ops import aggregate_linear, reduce_neighbours
from gcnrt.ops.dense.api import is_worth_a_choice, linear
from gcnrt.ops.neighbours import project_sums

LINEAR_REDUCTIONS = ("sum", "mean")  # Those that commute with a linear map.
NARROWEST_TO_ADD_APART = 192  # From this input width on, our float32 product saves more than a separate addition costs.


def is_bare(lin: Any) -> bool:
    """Whether the module is its weight and bias and no more. A lazy one has a hook until its first call."""
    return (type(lin) is Linear or type(lin) is torch.nn.Linear) and not has_hooks(lin) and not has_global_hooks()


def through(lin: Any, x: Tensor) -> Tensor:
    """lin(x) for any module, by `gcnrt.linear` where it is a plain linear map and the product is large."""
    if x.is_cuda and is_bare(lin) and is_worth_a_choice(x, lin.weight):
        return linear(x, lin.weight, lin.bias)
    return lin(x)


def as_messages(x: Tensor, graph: Graph) -> Tensor:
    """Features in the type that multiplying them by the edges' weights gives."""
    dtype = weight_type(graph)
    return x if dtype is None or dtype == x.dtype else x.to(torch.promote_types(x.dtype, dtype))


def project_then_aggregate(
    graph: Graph, x: Tensor, lin: Any, bias: Tensor | None, reduce: str, choice: Choice, first_wins: bool
) -> Tensor:
    """reduce(lin(x)) + bias, for a `lin` that may have been replaced by any module."""
    given_type = weight_type(graph)
    commutes = reduce in LINEAR_REDUCTIONS and is_bare(lin) and lin.bias is None
    if commutes and (given_type is None or given_type == x.dtype) and not is_autocast():
        return aggregate_linear(graph, x, lin.weight, bias, reduce, choice, of_products=True)
    # GCN's weights have x's type unless they come from given ones, and they widen autocast's products again.
    factor_type = given_type if given_type is not None else x.dtype if is_normalized(graph) else torch.bool
    if commutes and lin.weight.shape[1] < lin.weight.shape[0] and x.layout == torch.strided and factor_type == x.dtype:
        y = project_sums(graph, reduce_neighbours(graph, x, reduce, choice), lin.weight, None).to(x.dtype)
        return y if bias is None else y + bias
    x = through(lin, x)
    x = x.to(torch.promote_types(x.dtype, factor_type))
    if bias is None or torch.promote_types(x.dtype, bias.dtype) == x.dtype:
        return reduce_neighbours(graph, x, reduce, choice, bias, first_wins)
    return reduce_neighbours(graph, x, reduce, choice, None, first_wins) + bias


def aggregate_then_project(graph: Graph, x: Tensor, lin: Any, reduce: str, choice: Choice, first_wins: bool) -> Tensor:
    """lin(reduce(x))."""
    x = as_messages(x, graph)
    if reduce in LINEAR_REDUCTIONS and is_bare(lin) and (x.dim() == 2 or not is_autocast()):
        return aggregate_linear(graph, x, lin.weight, lin.bias, reduce, choice)
    return through(lin, reduce_neighbours(graph, x, reduce, choice, None, first_wins))


def add_projection(total: Tensor, x: Tensor, lin: Any, may_overwrite: bool) -> Tensor:
    """total + lin(x). Overwriting `total` makes it one kernel, and is right if nothing has saved or seen it."""
    if may_overwrite and is_eager() and is_bare(lin) and lin.bias is None and not is_autocast():
        shape = total.shape
        if len(shape) == 2 and x.shape[:-1] == shape[:1] and total.dtype == x.dtype and x.layout == torch.strided:
            if x.shape[1] >= NARROWEST_TO_ADD_APART and _is_full_float32(x) and is_worth_a_choice(x, lin.weight):
                return total.add_(linear(x, lin.weight))
            return total.addmm_(x, lin.weight.t())
    return total + through(lin, x)


def _is_full_float32(x: Tensor) -> bool:
    return x.dtype == torch.float32 and float32_precision("cuda", "matmul") != "tf32"


def mix(x: Tensor, other: Tensor, share: float | Tensor) -> Tensor:
    """(1 - share) x + share other. Not by torch.lerp, whose difference turns an infinity into NaN."""
    return add_scaled(other * share, x, 1 - share)


def add_scaled(total: Tensor, x: Tensor, factor: float | Tensor) -> Tensor:
    if isinstance(factor, Tensor) or x.dtype != total.dtype or torch.compiler.is_compiling():
        return x * factor + total
    return torch.add(total, x, alpha=float(factor))
