"""Finds the Graph of a torch.sparse or torch_sparse adjacency. New values on the same indices rebuild nothing."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import coo_indices, coo_values, entry_count
from gcnrt.graph import Graph, with_weights
from gcnrt.graph.cache import graphs, has_stamp, may_cache, with_given_weights
from gcnrt.graph.identity import queue_stamps


def graph_of_matrix(adj_t: Any, with_values: bool = True) -> Graph:
    """The Graph of a matrix whose rows are targets. As in PyG, a torch.sparse tensor's values always count."""
    return _of_torch_sparse(adj_t) if isinstance(adj_t, Tensor) else _of_sparse_tensor(adj_t, with_values)


def pattern_of(adj_t: Any) -> tuple[Graph, Tensor | None]:
    """(a Graph of a matrix's entries, without weights; their values if these are vectors, or None)."""
    if not isinstance(adj_t, Tensor):
        return _of_sparse_tensor(adj_t, False), adj_t.coo()[2] if adj_t.dim() > 2 else None

    def build() -> Graph:
        return with_weights(Graph.from_sparse(_with_unit_values(merged(adj_t.detach()))), None)

    graph = _cached(adj_t, "pattern", build) if may_cache(adj_t) else build()
    return graph, merged(adj_t).values() if adj_t.dim() > 2 else None


def _with_unit_values(adj_t: Tensor) -> Tensor:
    """Of a COO or CSR matrix."""
    indices, ones = _indices(adj_t), torch.ones(entry_count(adj_t), device=adj_t.device)
    if adj_t.layout == torch.sparse_coo:
        return torch.sparse_coo_tensor(indices[0], ones, adj_t.shape[:2], check_invariants=False, is_coalesced=True)
    return torch.sparse_csr_tensor(indices[0], indices[1], ones, adj_t.shape[:2], check_invariants=False)


def _of_sparse_tensor(adj_t: Any, with_values: bool) -> Graph:
    targets, sources, values = adj_t.coo()
    counts = adj_t.size(1), adj_t.size(0)

    def build() -> Graph:
        return Graph(torch.stack([sources, targets]), counts)

    values = values if with_values else None
    if not may_cache(sources):
        return build() if values is None else with_given_weights(build(), values)
    stamps = queue_stamps(sources, targets, *([values] if values is not None and has_stamp(values, sources) else []))
    graph = graphs.get(sources, stamps[:2], counts, build)
    return graph if values is None else with_given_weights(graph, values, stamps[2:])


def _of_torch_sparse(adj_t: Tensor) -> Graph:
    if not may_cache(adj_t):
        return Graph.from_sparse(adj_t)
    if adj_t.requires_grad:
        entries = merged(adj_t)
        return with_given_weights(_cached(adj_t, "edges", lambda: _edges(entries)), entries.values())

    def build() -> Graph:
        entries = merged(adj_t)
        return with_given_weights(_edges(entries), entries.values())

    values = coo_values(adj_t) if adj_t.layout == torch.sparse_coo else adj_t.values()
    return _cached(adj_t, "weighted", build, values)


def merged(adj_t: Tensor) -> Tensor:
    return adj_t.coalesce() if adj_t.layout == torch.sparse_coo else adj_t


def _edges(adj_t: Tensor) -> Graph:
    """The Graph without weights. Matrices made from the same index tensors share nothing but their memory."""
    memory = _indices(adj_t)[-1].untyped_storage()
    return _cached(adj_t, "edges", lambda: with_weights(Graph.from_sparse(adj_t.detach()), None), owner=memory)


def _indices(adj_t: Tensor) -> tuple[Tensor, ...]:
    if adj_t.layout == torch.sparse_coo:
        return (coo_indices(adj_t),)
    if adj_t.layout == torch.sparse_csr:
        return adj_t.crow_indices(), adj_t.col_indices()
    return adj_t.ccol_indices(), adj_t.row_indices()


def _cached(adj_t: Tensor, use: str, build: Callable[[], Graph], *values: Tensor, owner: Any = None) -> Graph:
    """Built again when the matrix's indices or these values change. It dies with the matrix, or else the `owner`."""
    stamps = queue_stamps(*_indices(adj_t), *values)
    return graphs.get(adj_t if owner is None else owner, stamps, (use, adj_t.layout, adj_t.shape), build)
