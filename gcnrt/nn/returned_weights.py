"""Attention weights in the forms and the order in which PyG returns them."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.utils import add_self_loops, remove_self_loops

from gcnrt._compat import coo_to_csr
from gcnrt.graph import Graph, edge_list
from gcnrt.nn.edges import edges_for_pyg, is_matrix
from gcnrt.nn.matrices import merged
from gcnrt.nn.pyg import SparseTensor


def beside_given_edges(edges: Any, weights: Tensor) -> Any:
    """TransformerConv's form: (the edges as they came, [E, H]), or a SparseTensor that holds the weights."""
    if isinstance(edges, SparseTensor):
        return edges.set_value(weights, layout="coo")
    return edges_for_pyg(edges, None)[0], weights


def beside_scored_edges(edges: Any, graph: Graph, weights: Tensor, replaces_loops: bool) -> Any:
    """The form of GATConv and GATv2Conv: the edges are those that were scored, and a matrix holds the weights too.

    Args:
        weights: [E, H], then with `replaces_loops` a row for each added loop.
    """
    if not replaces_loops and not (isinstance(edges, Tensor) and is_matrix(edges)):
        return beside_given_edges(edges, weights)
    edge_index = edge_list(graph).long() if is_matrix(edges) else edges_for_pyg(edges, None)[0]
    if replaces_loops:
        sources, targets = edge_list(graph)
        given, loops = weights[: graph.num_edges], weights[graph.num_edges :]
        weights = torch.cat([given[sources != targets], loops])
        edge_index = add_self_loops(remove_self_loops(edge_index)[0], num_nodes=loops.shape[0])[0]
    if not is_matrix(edges):
        return edge_index, weights
    if replaces_loops:
        order = (edge_index[1] * graph.num_sources + edge_index[0]).argsort(stable=True)
        edge_index, weights = edge_index[:, order], weights[order]
    return _in_matrix(edges, edge_index, weights)


def _in_matrix(like: Any, edge_index: Tensor, weights: Tensor) -> Any:
    """The edges are sorted by target."""
    (sources, targets), counts = edge_index, (like.size(0), like.size(1))
    if isinstance(like, SparseTensor):
        return type(like)(row=targets, col=sources, value=weights, sparse_sizes=counts)
    shape = *counts, weights.shape[1]
    if like.layout == torch.sparse_coo:
        return merged(torch.sparse_coo_tensor(edge_index.flip(0), weights, shape, check_invariants=False)), weights
    offsets = coo_to_csr(targets, counts[0])
    return torch.sparse_csr_tensor(offsets, sources, weights, shape, check_invariants=False), weights
