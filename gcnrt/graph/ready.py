"""Graphs that are made from those which a loader vouches for, and so need no check (csrc/graph/ready.h).

A batch is seen once. It does not amortise a survey, and what is derived from it shares its order by target.
"""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.graph.graph import Graph, adopt, is_recording, lasting
from gcnrt.modes import is_eager

T = TypeVar("T")

_joined: C.IdentityCache[Any] = C.IdentityCache(C.Budget(variants=4, values=128))


class Part(NamedTuple):
    """As in csrc/graph/join.h."""

    graph: Graph | int  # A number stands for an edge from each of so many nodes to itself.
    first_source: int
    stride: int
    first_target: int
    label: int


def is_ready(graph: Graph) -> bool:
    structure = graph._structure
    return is_eager() and structure is not None and structure.is_adopted() and not is_recording(graph._edge_index)


def made_of(base: Graph, ends: Sequence[Tensor], counts: tuple[int, int], sorted_row: int | None = None) -> Graph:
    """The Graph of (sources, targets) that are in range if the edges of `base` are."""
    edge_index = torch.stack([each.int() for each in ends])
    return (
        adopt(C.adopt_edges(edge_index, *counts, sorted_row, True), *counts)
        if is_ready(base)
        else Graph(edge_index, counts)
    )


def with_sources(base: Graph, sources: Tensor, count: int, are_sorted: bool = False) -> Graph:
    """Its edges, but from these of `count` other sources, which are in range if its own are."""
    edge_index, counts = torch.stack([sources.int(), base._edge_index[1].int()]), (count, base.num_targets)
    if not is_ready(base):
        return Graph(edge_index, counts)
    return adopt(C.adopt_edges(edge_index, *counts, 0 if are_sorted else None, True, base._structure), *counts)


def joined_once(parts: Sequence[Graph], key: Hashable, build: Callable[[], T]) -> T:
    """What `build` makes of several graphs. It is found again while they live, and must not refer to them."""
    return _joined.get(parts[0], (), (*map(weakref.ref, parts), key), lambda: lasting(build))


def join(parts: Sequence[Part], sources: int, targets: int) -> tuple[Graph, Tensor, Tensor]:
    """(all edges, part after part; for each its label; for each its target's degree within the part). Eager only."""
    own = [
        (graph._native(), 0, *place) if isinstance(graph, Graph) else (None, graph, *place) for graph, *place in parts
    ]
    structure, labels, degrees = C.join_graphs(own, sources, targets)
    return adopt(structure, sources, targets), labels, degrees
