"""The Graphs that a rewritten graph needs: one look-up a call for each, however many programs use it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx

from gcnrt.compiler.aten.effects import pure
from gcnrt.compiler.aten.indices import End
from gcnrt.compiler.aten.markers import from_start
from gcnrt.compiler.aten.nodes import insert
from gcnrt.graph import Graph, graph_of_traced
from gcnrt.graph.recent import RecentGraphs
from gcnrt.modes import is_eager

IS_LOOK_UP = "gcnrt_is_look_up"  # Among the `meta` of a node whose value is a Graph.


def new_finder() -> Callable[..., Graph]:
    recent = RecentGraphs()

    @pure
    def find_graph(edges: Tensor, sources: int, targets: int, flip: bool, wraps: tuple[bool, bool]) -> Graph:
        """With `flip`, row 1 holds the sources. `wraps` says of the sources and the targets if ids may be negative."""
        counts = sources, targets
        if is_eager():
            try:
                return recent.find(edges, counts, flip)
            except IndexError:
                if not any(wraps):
                    raise
        edges = edges.flip(0) if flip else edges
        if any(wraps):
            edges = torch.stack([from_start(edges[at], counts[at]) if wraps[at] else edges[at] for at in (0, 1)])
        return recent.find(edges, counts, False) if is_eager() else graph_of_traced(edges, *counts)

    return find_graph


def look_up(before: fx.Node, edges: fx.Node, *facts: Any) -> fx.Node:
    """A node for the Graph of these edges. `facts` are the other arguments of `find_graph`."""
    node = insert(before, new_finder(), edges, *facts, value=Graph)
    node.meta[IS_LOOK_UP] = True
    return node


class Graphs:
    """Those of one ATen graph, by the markers that use their two ends."""

    def __init__(self) -> None:
        self._found: dict[tuple[End, End, tuple[bool, bool]], fx.Node] = {}

    def between(self, source: fx.Node, target: fx.Node, wraps: tuple[bool, bool], before: fx.Node) -> fx.Node:
        key = *(ends := (End.of(source), End.of(target))), wraps
        if key not in self._found:
            ids: Any = ends[0].ids
            if ends[0].is_beside(ends[1]):
                edges, flip = ids.matrix, ids.at == 1
            else:
                edges, flip = insert(before, torch.ops.aten.stack.default, [source.args[1], target.args[1]]), False
            self._found[key] = look_up(before, edges, source.args[2], target.args[2], flip, wraps)
        return self._found[key]
