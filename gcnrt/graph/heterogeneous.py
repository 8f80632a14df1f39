"""The graphs of several relations, between several sets of nodes, as one graph."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gcnrt.graph.cache import may_cache
from gcnrt.graph.graph import Graph
from gcnrt.graph.ready import Part, is_ready, join, joined_once
from gcnrt.graph.relations import Listed, Pairs, Relations, can_count, checked_ends


class Place(NamedTuple):
    """A relation's number, and where its sources and its targets start among all nodes."""

    relation: int
    first_source: int
    first_target: int


def joint_source_pairs(graphs: Sequence[Graph], places: Sequence[Place], nodes: int) -> Pairs:
    """The source pairs of one or more graphs, in rising order of relation, joined on `nodes` nodes.

    They are found again while the graphs live.
    """

    def build() -> Pairs:
        if all(map(is_ready, graphs)):
            return _of_batch(graphs, places, nodes)
        ends = [torch.stack([checked_ends(graph, 0), checked_ends(graph, 1)]) for graph in graphs]
        shifted = [
            torch.stack([own[0] + at.first_source, own[1] + at.first_target])
            for own, at in zip(ends, places, strict=True)
        ]
        types = [torch.full_like(own[0], place.relation) for own, place in zip(ends, places, strict=True)]
        relations = Relations(Graph(torch.cat(shifted, 1), nodes), torch.cat(types))
        return Pairs(relations, "source", None if can_count(ends[0]) else _every_source(graphs, places, ends))

    return joined_once(graphs, (*places, nodes), build) if may_cache(graphs[0]._edge_index) else build()


def _of_batch(graphs: Sequence[Graph], places: Sequence[Place], nodes: int) -> Pairs:
    """Finding the distinct pairs would take a sort. There is one for each edge or each source, whichever are fewer."""
    parts = [
        Part(own, at.first_source, 1, at.first_target, at.relation) for own, at in zip(graphs, places, strict=True)
    ]
    graph, types, _ = join(parts, nodes, nodes)
    relations = Relations(graph, types, limit=places[-1].relation + 1)
    if graph.num_edges > sum(each.num_sources for each in graphs):
        return Pairs(relations, "source", _every_source(graphs, places, [each._edge_index for each in graphs]))
    listed = graph._edge_index[0].long(), relations.types, torch.arange(graph.num_edges, device=graph.device)
    return Pairs(relations, "source", listed, are_edges=True)


def _every_source(graphs: Sequence[Graph], places: Sequence[Place], ends: Sequence[Tensor]) -> Listed:
    """A pair for each relation and each node that could send along it, which needs no sort and no count."""
    nodes, types, of_edges, first_pair = [], [], [], 0
    for graph, place, own in zip(graphs, places, ends, strict=True):
        nodes.append(torch.arange(graph.num_sources, device=graph.device) + place.first_source)
        types.append(torch.full_like(nodes[-1], place.relation))
        of_edges.append(own[0].long().clamp(min=0) + first_pair)  # A recording's skipped edges start at -1.
        first_pair = first_pair + graph.num_sources
    return torch.cat(nodes), torch.cat(types), torch.cat(of_edges)
