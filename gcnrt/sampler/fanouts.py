"""Checks `num_neighbors`, and spells it out for each hop and relation."""

import copy
import operator
from typing import Any

from torch_geometric.sampler import NumNeighbors

from gcnrt.sampler.population import ALL, Type

MOST_NEIGHBOURS = 2_000_000_000


class Fanouts:
    """`wanted` is in PyG's form. `by_hop` has a fan-out for each of `edge_types`."""

    def __init__(self, wanted: Any, edge_types: list[Type]) -> None:
        self.edge_types = edge_types
        values, default = (wanted.values, wanted.default) if isinstance(wanted, NumNeighbors) else (wanted, None)
        if not isinstance(values, dict):
            self.wanted = NumNeighbors(_checked_hops("num_neighbors", values))
            self.by_hop = [[each] * len(edge_types) for each in self.wanted.values]
            return
        if edge_types == [None]:
            raise ValueError("num_neighbors is a dict by edge type, but the graph has no types. Give a list")
        values = {name: _checked_hops(f"num_neighbors[{name!r}]", each) for name, each in values.items()}
        self.wanted = NumNeighbors(values, None if default is None else _checked_hops("num_neighbors.default", default))
        by_type = copy.copy(self.wanted).get_values(edge_types)  # It would remember the answer for other types.
        self.by_hop = [list(hop) for hop in zip(*(by_type[each] for each in edge_types), strict=True)]


def checked_fanout(name: str, fanout: int) -> int:
    if not ALL <= operator.index(fanout) <= MOST_NEIGHBOURS:
        raise ValueError(f"{name} is {fanout}, but must be 0 to {MOST_NEIGHBOURS:,}, or -1 for all")
    return operator.index(fanout)


def _checked_hops(name: str, hops: Any) -> list[int]:
    try:
        return [checked_fanout(f"{name}[{hop}]", each) for hop, each in enumerate(hops)]
    except TypeError:
        raise TypeError(f"{name} is {hops!r}, but must list an integer for each hop, such as [15, 10]") from None
