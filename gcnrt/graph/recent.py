"""Finds the Graph of an `edge_index` that a layer's `forward` makes afresh on every call, as add_self_loops does.

Such a tensor has no identity to go by, so its contents are recognised by a checksum. That costs one pass over the
edges, where a new Graph costs two sorts, and would never be used often enough to amortise a better plan.
"""

import weakref
from collections.abc import Callable, Hashable

from torch import Tensor

from gcnrt.graph import inputs
from gcnrt.graph.cache import find_graph, graph_of, may_cache
from gcnrt.graph.graph import Graph, is_recording
from gcnrt.graph.identity import queue_stamps

# A layer may propagate along several edge lists in one call, such as one for each relation.
REMEMBERED = 32

_by_contents: "weakref.WeakValueDictionary[Hashable, Graph]" = weakref.WeakValueDictionary()


class RecentGraphs:
    """One layer's. It keeps a Graph from the second time that its edges come until edges come that it has not seen."""

    def __init__(self) -> None:
        self._seen: dict[Hashable, Graph | None] = {}  # The latest is last.

    def find(self, edge_index: Tensor, counts: tuple[int, int], flip: bool) -> Graph:
        plain = inputs.as_edge_index(edge_index)
        if not may_cache(plain) or is_recording(plain):
            return graph_of(edge_index, counts, flip=flip)
        (stamp,) = queue_stamps(plain)
        return find_graph(
            edge_index, plain, stamp, counts, flip, lambda build: self._recognize((stamp.read(), counts, flip), build)
        )

    def _recognize(self, key: Hashable, build: Callable[[], Graph]) -> Graph:
        graph = _by_contents.get(key)
        if graph is None:
            graph = _by_contents[key] = build()
        if key in self._seen:
            self._seen[key] = graph
        else:  # The edges change from call to call, as mini-batches do.
            self._seen = dict.fromkeys([*self._seen, key][-REMEMBERED:])
        return graph
