"""The graphs of several relations, between several sets of nodes, as one graph."""

import weakref
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.graph.cache import may_cache
from gcnrt.graph.graph import Graph, lasting
from gcnrt.graph.identity import IdentityCache
from gcnrt.graph.relations import Listed, Pairs, Relations, can_count, checked_ends


class Place(NamedTuple):
    """A relation's number, and where its sources and its targets start among all nodes."""

    relation: int
    first_source: int
    first_target: int


_joined: IdentityCache[Pairs] = IdentityCache(C.Budget(variants=1, values=128))


def joint_source_pairs(graphs: Sequence[Graph], places: Sequence[Place], nodes: int) -> Pairs:
    """The source pairs of one or more graphs, in rising order of relation, joined on `nodes` nodes.

    They are found again while the graphs live.
    """

    def build() -> Pairs:
        ends = [torch.stack([checked_ends(graph, 0), checked_ends(graph, 1)]) for graph in graphs]
        shifted = [
            torch.stack([own[0] + at.first_source, own[1] + at.first_target])
            for own, at in zip(ends, places, strict=True)
        ]
        types = [torch.full_like(own[0], place.relation) for own, place in zip(ends, places, strict=True)]
        relations = Relations(Graph(torch.cat(shifted, 1), nodes), torch.cat(types))
        return Pairs(relations, "source", None if can_count(ends[0]) else _every_source(graphs, places, ends))

    if not may_cache(graphs[0]._edge_index):
        return build()
    key = tuple(map(weakref.ref, graphs)), tuple(places), nodes
    return _joined.get(graphs[0], (), key, lambda: lasting(build))


def _every_source(graphs: Sequence[Graph], places: Sequence[Place], ends: Sequence[Tensor]) -> Listed:
    """A pair for each relation and each node that could send along it, which needs no sort and no count."""
    nodes, types, of_edges, first_pair = [], [], [], 0
    for graph, place, own in zip(graphs, places, ends, strict=True):
        nodes.append(torch.arange(graph.num_sources, device=graph.device) + place.first_source)
        types.append(torch.full_like(nodes[-1], place.relation))
        of_edges.append(own[0].long().clamp(min=0) + first_pair)  # A recording's skipped edges start at -1.
        first_pair = first_pair + graph.num_sources
    return torch.cat(nodes), torch.cat(types), torch.cat(of_edges)
