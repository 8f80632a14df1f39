"""Graphs of the same edges with other weights. Unless they say otherwise, they share the plans of the original."""

from collections.abc import Callable

import torch
from torch import Tensor

from gcnrt.graph import inputs
from gcnrt.graph.access import has_weights, kept, weight_type
from gcnrt.graph.graph import Graph
from gcnrt.graph.normalization import Recipe
from gcnrt.modes import is_eager


def with_weights(graph: Graph, weight: Tensor | None, loop_weight: Tensor | None = None) -> Graph:
    """With [E] weights that are neither checked nor copied. [N] weights of implied loops serve sums only."""
    result = graph._with_weights(weight)
    result._loop_weight = loop_weight
    return result


def with_edge_types(graph: Graph, types: Tensor) -> Graph:
    """Without weights, and with [E] types that are neither checked nor copied."""
    result = graph._with_weights(None)
    result.edge_type = types
    return result


def unweighted(graph: Graph) -> Graph:
    """The given edges alone."""
    return kept(graph, "unweighted", lambda: with_weights(graph, None)) if has_weights(graph) else graph


def normalized(graph: Graph, recipe: Recipe) -> Graph:
    """With GCN's weights, which keep its `weight_type`."""
    return (is_eager() and graph._derived.get(recipe)) or graph._normalized(recipe)  # Every warm GCN layer comes here.


def explicit(graph: Graph, dtype: torch.dtype) -> Graph:
    """With GCN's loops and weights as ordinary ones, which any reduction can read. Those are new edges, in `dtype`."""
    return graph if graph._recipe is None else graph._explicit(dtype)


def flipped(graph: Graph) -> Graph:
    """An `explicit` graph with each edge reversed."""
    counts = graph.num_targets, graph.num_sources
    return graph._derive("flipped", lambda: Graph(graph._edge_index.flip(0), counts, graph._weight))


def current(graph: Graph) -> Graph:
    """A caller's graph, normalised afresh if its weights may have changed since."""
    is_stale = graph._is_live and graph._recipe is not None
    return graph._with_weights(graph._given_weight, graph._recipe) if is_stale else graph


def frozen(graph: Graph) -> Graph:
    """A graph just `normalized`, with a copy of any learned weights, from which copies and PyG normalise it again."""
    if graph._is_live and graph._given_weight is not None:
        graph._given_weight = graph._given_weight.clone()
    return graph


def edge_weights(graph: Graph, dtype: torch.dtype) -> Tensor | None:
    """[E], without those of implied loops. GCN's have this type unless they come from given ones."""
    return graph._weight if graph._recipe is None else graph._normalize(dtype).edge_weight


def scaled(graph: Graph, factor: Tensor, reduce: str, dtype: torch.dtype) -> Graph:
    """With its given edges' weights multiplied by the caller's [E] tensor, for one reduction in this type."""
    if graph._recipe is None:
        result = with_weights(graph, factor if graph._weight is None else factor.to(dtype) * graph._weight.to(dtype))
        result._is_live = True  # So that autograd notices a write to the weights before the backward pass.
        return result
    if reduce != "sum":
        edge_index, weight = graph._explicit_edges(factor, dtype)
        return Graph(edge_index, graph.num_targets, weight)
    weight, loop_weight = (
        (graph._weight, graph._loop_weight) if graph._weight is not None else graph._normalize(dtype)[:2]
    )
    return with_weights(graph, factor * weight, loop_weight)


def multiplied(graph: Graph, factor: Tensor) -> Graph:
    """A weighted, `explicit` graph times a layer's `edge_weight`.

    The product is wide, so that it cannot overflow, but widens a result no more than its factors would.
    """
    assert graph._weight is not None
    factor = inputs.one_for_each("edge_weight", factor, graph.num_edges, "edges", graph.device)
    dtype = torch.promote_types(graph._weight.dtype, factor.dtype)
    wide = torch.promote_types(dtype, torch.float32 if dtype.is_floating_point else torch.int64)
    product = with_weights(graph, graph._weight.to(wide) * factor)
    product._factor_type = dtype
    return product


def with_stored_weights(graph: Graph, reduce: str, dtype: torch.dtype) -> Graph:
    """The same map, with a stored weight for each edge and loop. Only a sum can keep its loops implied."""
    if graph._recipe is not None and reduce != "sum":
        return graph._explicit(dtype)
    if graph._weight is not None:
        return graph
    if graph._recipe is None:
        return with_weights(graph, torch.ones(graph.num_edges, dtype=dtype, device=graph.device))
    return graph._derive(("stored", dtype), lambda: with_weights(graph, *graph._normalize(dtype)[:2]))


def map_weights(graph: Graph, function: Callable[[Tensor], Tensor]) -> Graph:
    """With a function of the stored weights, which it gets in one vector: the edges' and then the loops'."""
    assert graph._weight is not None
    if graph._loop_weight is None:
        return with_weights(graph, function(graph._weight))
    weights = function(torch.cat([graph._weight, graph._loop_weight]))
    return with_weights(graph, *weights.split([graph.num_edges, graph.num_targets]))


def in_pyg_order(graph: Graph, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """A normalised graph's edges and weights, with the loops last and by node, on which explanations' masks rely."""
    edge_index, weight = graph._explicit_edges(None, dtype)
    if graph._recipe is not None and graph._recipe.loops == "remaining":
        order = torch.where(edge_index[0] == edge_index[1], edge_index[0], -1).argsort(stable=True)
        edge_index, weight = edge_index[:, order], weight[order]
    return edge_index, weight.to(weight_type(graph) or dtype)
