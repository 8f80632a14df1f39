"""Writes out the calls of our own functions as operators, for a compiler that knows only those."""

import functools
from typing import Any

from torch import Tensor, fx

from gcnrt._dynamo import recompute
from gcnrt.compiler.aten.effects import drop_unused
from gcnrt.compiler.aten.graphs import IS_LOOK_UP
from gcnrt.compiler.aten.markers import MARKERS
from gcnrt.compiler.aten.nodes import first, name_of
from gcnrt.compiler.aten.prelude import edge_list_of, known_early
from gcnrt.compiler.aten.programs import LENGTH
from gcnrt.compiler.aten.tracing import inline
from gcnrt.compiler.runtime.moments import update_running
from gcnrt.graph import edge_list, graph_of_traced


def inline_calls(graph: fx.Graph, has_prelude: bool) -> None:
    """Without a prelude, each operator finds its Graph by itself."""
    early = known_early(graph) if has_prelude else set()
    for found in [node for node in graph.nodes if node.meta.get(IS_LOOK_UP)]:
        users, counts = list(found.users), found.args[1:3]
        edges = (
            edge_list_of(found)
            if found in early
            else inline(found, functools.partial(_edges, found.target), found.args)
        )
        for user in users:
            _substitute(user, inline(user, functools.partial(_on_edges, user.target), (edges, *counts, *user.args[1:])))
    for node in [node for node in graph.nodes if node.target in MARKERS or LENGTH in node.meta]:
        _substitute(node, inline(node, node.target, node.args))  # type: ignore[arg-type]
    for node in graph.find_nodes(op="call_function", target=update_running):
        inline(node, update_running, node.args)
        graph.erase_node(node)
    drop_unused(graph)
    _recompute_stand_ins(graph)


def _recompute_stand_ins(graph: fx.Graph) -> None:
    """Rows that are projected at both ends are then saved once, and not as a copy for each. See `rows.stand_in`."""
    for x in graph.nodes:
        copies = [each for each in x.users if _is_stand_in(each, x)]
        for each in copies if len(copies) > 1 else ():
            recompute(each)


def _is_stand_in(node: fx.Node, x: fx.Node) -> bool:
    if name_of(node) != "where" or node.args[1:2] != (x,):
        return False
    other: Any = node.args[2]
    return name_of(other) == "index_select" and name_of(first(other)) == "detach"


def _edges(find_graph: Any, *args: Any) -> Tensor:
    return edge_list(find_graph(*args))


def _on_edges(function: Any, edges: Tensor, sources: int, targets: int, *args: Any) -> Any:
    return function(graph_of_traced(edges, sources, targets), *args)


def _substitute(node: fx.Node, result: Any) -> None:
    if isinstance(result, fx.Node):
        node.replace_all_uses_with(result)
    else:
        for user in node.users:
            user.replace_all_uses_with(result[user.args[1]])
