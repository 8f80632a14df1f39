"""What a program needs to know about a graph's rows. Each fact is worked out once and kept with the Graph."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false

from gcnrt.choice import choose
from gcnrt.compiler.flow import Place
from gcnrt.graph import kept
from gcnrt.graph.graph import Graph
from gcnrt.graph.relations import Pairs, can_count, checked_ends, pairs_of
from gcnrt.ops import At, Propagation, conv, edge_map

_ENDS = {Place.SOURCE: "source", Place.TARGET: "target"}
_PAIRS = {Place.SOURCE_PAIR: "source", Place.TARGET_PAIR: "target"}


def pairs(graph: Graph, place: Place) -> Pairs:
    return pairs_of(graph, _PAIRS[place])


def count(graph: Graph, place: Place) -> int:
    if place in _PAIRS:
        return pairs(graph, place).count
    return {Place.EDGE: graph.num_edges, Place.SOURCE: graph.num_sources}.get(place, graph.num_targets)


def index(graph: Graph, origin: Place, onto: Place = Place.EDGE) -> Tensor:
    """For each row of `onto`, the row of `origin` that it reads."""
    if onto in _PAIRS:
        return pairs(graph, onto).types if origin is Place.EDGE_TYPE else pairs(graph, onto).nodes
    if origin in _PAIRS:
        return pairs(graph, origin).of_edges
    if origin in _ENDS:
        return kept(graph, ("ends", _ENDS[origin]), lambda: checked_ends(graph, int(origin is Place.TARGET)))
    types: Any = graph.edge_type if origin is Place.EDGE_TYPE else graph.node_type
    return types if types.dtype == torch.int64 else kept(graph, ("index", origin), types.long)


def broadcast(graph: Graph, x: Tensor, origin: Place, onto: Place) -> Tensor:
    """Its gradient is an aggregation. That of `index_select` would queue atomics on the rows of hubs and types."""
    if origin is Place.SHARED:
        return x.expand(count(graph, onto), *x.shape)
    if not (x.requires_grad and torch.is_grad_enabled()) or x.is_complex() or not math.prod(x.shape[1:]):
        return x.index_select(0, index(graph, origin, onto))
    if origin in _ENDS and onto is Place.EDGE:
        return edge_map(graph, "copy", At(x, _ENDS[origin]))

    def build() -> Graph:
        rows = index(graph, origin, onto)
        return Graph(torch.stack([rows, torch.arange(len(rows), device=x.device)]), (x.shape[0], len(rows)))

    readers = kept(graph, ("readers", origin, onto, x.shape[0]), build)
    y = conv(Propagation(readers, "sum", choose()), x.reshape(x.shape[0], math.prod(x.shape[1:])))
    return y if x.dim() == 2 else y.view(readers.num_targets, *x.shape[1:])


def _counts(graph: Graph, side: Place, rows: int) -> Tensor:
    if side is Place.NODE:
        return _counts(graph, Place.SOURCE, rows) + _counts(graph, Place.TARGET, rows)
    ends = index(graph, side).long().clamp(min=0)  # A recording's skipped edges end at -1.
    return ends.new_zeros(rows).scatter_add(0, ends, torch.ones_like(ends))


def degree(graph: Graph, dtype: torch.dtype, rank: int) -> Tensor:
    def build() -> Tensor:
        return _counts(graph, Place.TARGET, graph.num_targets).to(dtype).view(graph.num_targets, *(1,) * rank)

    return kept(graph, ("degree", dtype, rank), build)


def _used(graph: Graph, side: Place, x: Tensor) -> tuple[Tensor, Tensor] | None:
    """Which of x's rows are read, and the first of those. None if all are."""

    def build() -> tuple[Tensor, Tensor] | None:
        is_used = _counts(graph, side, x.shape[0]) > 0
        if guard_or_false(x.shape[0] == 0) or (can_count(is_used) and is_used.all()):
            return None
        return is_used.view(-1, *(1,) * (x.dim() - 1)), is_used.int().argmax().view(1)

    types = x.shape[0] if side in (Place.NODE_TYPE, Place.EDGE_TYPE) else None  # A count of nodes may be symbolic.
    return kept(graph, ("used", side, types, x.dim()), build)


def masked(graph: Graph, x: Tensor) -> Tensor:
    used = _used(graph, Place.TARGET, x)
    return x if used is None else torch.where(used[0], x, False if x.dtype == torch.bool else 0)


def stand_in(graph: Graph, x: Tensor, side: Place) -> Tensor:
    used = _used(graph, side, x)
    if used is None:
        return x
    is_empty = guard_or_false(graph.num_edges == 0)
    other = x.new_full((), x.is_floating_point()) if is_empty else x.detach().index_select(0, used[1])
    return torch.where(used[0], x, other)
