"""Reads a layer's `edge_index`, `edge_weight` and `size` as PyG does, into a Graph; and a Graph back, for PyG."""

from typing import Any

import torch
from torch import Tensor

from gcnrt.graph import Graph, explicit, graph_of, has_weights, inputs, unweighted
from gcnrt.graph.cache import with_given_weights
from gcnrt.graph.weights import current, flipped, multiplied
from gcnrt.nn.matrices import graph_of_matrix
from gcnrt.nn.pyg import SparseTensor

REVERSED = "target_to_source"  # The `flow` in which row 1 of `edge_index` sends.


def is_matrix(edges: Any) -> bool:
    return edges.layout != torch.strided if isinstance(edges, Tensor) else not isinstance(edges, Graph)


def read_edges(edges: Any, counts: tuple[int, int], weight: Tensor | None, flip: bool, weighted: bool = True) -> Graph:
    """The Graph along which messages flow.

    Args:
        counts: (sources, targets), for a raw `edge_index`. Matrices and Graphs know their own.
        weight: ignored with a matrix, as in PyG. It multiplies the weights of a Graph.
        flip: whether the layer's flow is reversed.
        weighted: False for a layer that takes no weights, and so ignores a Graph's.
    """
    if isinstance(edges, Tensor) and edges.layout == torch.strided:
        return graph_of(edges, counts, weight, flip)
    if isinstance(edges, Graph):
        return _read_graph(current(edges), weight, flip, weighted)
    if not isinstance(edges, (Tensor, SparseTensor)):
        raise TypeError(f"edge_index is a {type(edges).__name__}, but must be a tensor, a sparse matrix or a Graph")
    refuse_reversal(flip)
    return graph_of_matrix(edges, weighted)


def refuse_reversal(flip: bool) -> None:
    """For a layer that was given a matrix."""
    if flip:
        raise ValueError(f"flow is {REVERSED!r}, which a sparse adjacency cannot have. Pass its transpose instead")


def _read_graph(graph: Graph, weight: Tensor | None, flip: bool, weighted: bool) -> Graph:
    if weight is not None or flip or not weighted:
        graph = explicit(graph, torch.float32)
    if flip:
        graph = flipped(graph)
    if not weighted and has_weights(graph):
        return unweighted(graph)
    if weight is None:
        return graph
    return multiplied(graph, weight) if has_weights(graph) else with_given_weights(graph, weight)


def broadcast(weight: Tensor | None, edges: Any) -> Tensor | None:
    """Where PyG does not normalise, a single weight serves every edge."""
    if weight is None or weight.numel() != 1 or is_matrix(edges):
        return weight
    return weight.reshape(1).expand(edges.num_edges if isinstance(edges, Graph) else edges.shape[-1])


def edges_for_pyg(edges: Any, weight: Tensor | None, x: Any = None) -> tuple[Any, Tensor | None]:
    """(edge_index, edge_weight) as PyG's code takes them. A product of weights is as wide as the features `x`."""
    if not isinstance(edges, Graph):
        return edges, weight
    edge_index, own = edges.edges()
    if own is None or weight is None:
        return edge_index, weight if own is None else own
    senders = x[0] if isinstance(x, (tuple, list)) else x
    weight = inputs.one_for_each("edge_weight", weight, own.shape[0], "edges", own.device)
    return edge_index, own.to(torch.promote_types(own.dtype, getattr(senders, "dtype", own.dtype))) * weight


def size_for_pyg(edges: Any, size: Any) -> Any:
    return (edges.num_sources, edges.num_targets) if isinstance(edges, Graph) else size
