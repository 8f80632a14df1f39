"""Aggregation as layers call it, with arguments already checked: finds the quickest route that serves."""

import torch
from torch import Tensor

from gcnrt._compat import is_autocast
from gcnrt.choice import Choice
from gcnrt.graph import explicit, is_live, operator_args
from gcnrt.graph.graph import Graph
from gcnrt.modes import is_eager
from gcnrt.mx import Quantized
from gcnrt.ops import direct, narrow, sparse_product
from gcnrt.ops.dense import project
from gcnrt.ops.primitive import PLAIN_TENSORS, wide
from gcnrt.ops.ties import Winners
from gcnrt.ops.unused_rows import learns, unused_sources, unused_targets, zeroed


def reduce_neighbours(
    graph: Graph, x: Tensor, reduce: str, choice: Choice, bias: Tensor | None = None, first_wins: bool = False
) -> Tensor:
    """`aggregate` for layers, plus an [F] bias. With `first_wins`, the first of tied edges gets the whole gradient."""
    if x.dim() != 2:
        if x.dim() == 0:
            raise ValueError("x is a scalar, but must have a row for each source node")
        by_node = x.unsqueeze(1) if x.dim() == 1 else x.movedim(-2, 0)
        y = reduce_neighbours(graph, by_node.flatten(1), reduce, choice, None, first_wins)
        y = y.squeeze(1) if x.dim() == 1 else y.unflatten(1, by_node.shape[1:]).movedim(0, -2).contiguous()
        return y if bias is None else y + bias
    if reduce in ("max", "min"):
        y = _extreme(explicit(graph, wide(x.dtype)), x, reduce, choice, first_wins)
        return y if bias is None else y + bias
    product = linear_map(graph, reduce, choice, x.dtype)
    if narrow.narrows(x, x.shape[1]):
        return narrow.aggregate(x, None, bias, product)
    if is_direct(product.graph, x):
        return direct.aggregate(x, bias, product)
    return product.differentiably(x, bias)


def reduce_quantized(graph: Graph, x: Quantized, reduce: str, choice: Choice) -> Tensor:
    """The float32 sum or mean of rows that are quantised already."""
    return narrow.aggregate_quantized(x, linear_map(graph, reduce, choice, torch.float32))


def aggregate_linear(
    graph: Graph, x: Tensor, weight: Tensor, bias: Tensor | None, reduce: str, choice: Choice, of_products: bool = False
) -> Tensor:
    """aggregate(x) @ weight.T + bias for a sum or a mean, aggregating on the narrower side of the [out, in] weight.

    With `of_products` it is defined as aggregate(x @ weight.T) + bias, which differs only in what is not finite.
    """
    # Aggregating first needs no backward aggregation if x has no gradient, which decides a draw.
    (width_out, width_in), dense = weight.shape, x.layout == torch.strided
    first = dense and (width_in < width_out or (width_in == width_out and not x.requires_grad))
    fusable = dense and x.dim() == 2 and x.dtype == weight.dtype and type(weight) in PLAIN_TENSORS
    fusable = fusable and not is_autocast()
    narrows, is_reordered = fusable and narrow.narrows(x, width_in if first else width_out), first == of_products
    if fusable and not narrows and is_direct(graph, x):
        return direct.aggregate_linear(x, weight, bias, linear_map(graph, reduce, choice, x.dtype), first, is_reordered)
    if first:
        sums = reduce_neighbours(graph, x, reduce, choice)
        return project_sums(graph, sums, weight, bias) if is_reordered else project(sums, weight, bias)
    if is_reordered and dense and learns(weight):
        x = zeroed(x, unused_sources(graph))
    if narrows:
        return narrow.aggregate(x, weight, bias, linear_map(graph, reduce, choice, x.dtype))
    return reduce_neighbours(graph, project(x, weight), reduce, choice, bias)


def project_sums(graph: Graph, sums: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """sums @ weight.T + bias, where the gradient of a target without edges reaches the bias alone."""
    unused = unused_targets(graph) if learns(weight) else None
    if unused is None:
        return project(sums, weight, bias)
    y = zeroed(project(sums, weight), unused)
    return y if bias is None else y + bias


def is_direct(graph: Graph, x: Tensor) -> bool:
    """Whether a sum of x may take the eager path."""
    return is_eager() and type(x) in PLAIN_TENSORS and not is_live(graph)


def linear_map(graph: Graph, reduce: str, choice: Choice, dtype: torch.dtype) -> direct.Sum:
    """The graph's sum or mean, for features of this type."""
    return (
        direct.Sum(graph, False, choice) if reduce == "sum" else direct.Sum(explicit(graph, wide(dtype)), True, choice)
    )


def _extreme(graph: Graph, x: Tensor, reduce: str, choice: Choice, first_wins: bool) -> Tensor:
    edge_index, sources, targets, weight, *_ = operator_args(graph)
    y = sparse_product.aggregate(edge_index, sources, targets, x, weight, None, None, "none", reduce, False, *choice)
    if not first_wins or not y.requires_grad or graph.num_edges == 0:
        return y
    # The same values again, read from the winning edges so that the gradient goes back along those.
    winners = Winners(edge_index, x, y, weight).first().long()
    edges = winners.clamp(max=graph.num_edges - 1)
    values = x.gather(0, edge_index[0][edges].long())
    values = values if weight is None else (values * weight[edges]).to(x.dtype)
    return torch.where(winners < graph.num_edges, values, 0)
