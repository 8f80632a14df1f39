"""Finds a graph's Graphs before its compiled part runs.

An operator that is given a Graph's own edge list goes straight to the plans, where any other list costs it a checksum
and a wait. That list must be an input, because Inductor writes over what it has computed once it is done with it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx

from gcnrt import _dynamo
from gcnrt._compat import schema_of
from gcnrt.compiler.aten.effects import Writes, drop_unused, is_pure, pure
from gcnrt.compiler.aten.graphs import look_up
from gcnrt.compiler.aten.indices import original
from gcnrt.compiler.aten.nodes import (
    Counts,
    Size,
    argument,
    first,
    hint_of,
    insert,
    is_ours,
    is_plain,
    shape_of,
    size_of,
    value_of,
)
from gcnrt.graph import Graph, edge_list

NODE_COUNTS = "gcnrt_node_counts"  # Among the `meta` of an input that is an edge list: its sources and its targets.
_ROWS_OF_NODES = (("value", "query"), ("inputs", "extremes"), ("at_sources", "at_targets"))  # Operators' arguments.


class EdgeList(NamedTuple):
    """A Graph's own list as a fake tensor, and the arguments of its `find_graph`."""

    value: Tensor
    counts: tuple[Any, Any]
    flip: bool
    wraps: tuple[bool, bool]


class Prelude(NamedTuple):
    """Both functions take Dynamo's inputs, of which they read only `inputs`."""

    look_up: Callable[..., Sequence[Tensor]]  # It gives the edge lists.
    edges: Callable[..., Sequence[Tensor]]  # It gives the tensors that they are looked up by.
    lists: list[EdgeList]
    inputs: list[int]
    tensor_inputs: list[int]


def known_early(graph: fx.Graph) -> set[fx.Node]:
    """The inputs, and the integers that follow from them alone, in tensors whose sizes do."""
    writes, found = Writes(graph), set[fx.Node]()

    def is_discrete(value: Any, is_input: bool = False) -> bool:
        if isinstance(value, (list, tuple)):
            return all(map(is_discrete, value))
        if is_plain(value):
            is_sized = None not in map(hint_of, value.shape)
            return is_sized and (is_input or not value.is_floating_point())
        return value is Graph or (isinstance(value, torch.SymInt) and hint_of(value) is not None)

    for node in graph.nodes:
        is_made = (is_input := node.op == "placeholder") or (is_pure(node) and found.issuperset(node.all_input_nodes))
        if is_made and is_discrete(value_of(node), is_input) and not writes.touch(node):
            found.add(node)
    return found


@pure
def own_edges(graph: Graph) -> Tensor:
    return edge_list(graph).contiguous()


def edge_list_of(found: fx.Node) -> fx.Node:
    """A node for the edge list of a look-up that is known early."""
    listed, edges = next((user for user in found.users if user.target is own_edges), None), value_of(first(found))
    return listed or insert(found.next, own_edges, found, value=edges.new_empty(edges.shape, dtype=torch.int32))


def look_up_for_operators(graph: fx.Graph) -> None:
    """Gives a look-up to each Graph that one of gcnrt's operators would find by itself."""
    counts, early, found = Counts(graph), known_early(graph), dict[Any, fx.Node]()
    for node in list(graph.nodes):
        if (sizes := node_counts(node)) is None or (edges := original(first(node))).target is own_edges:
            continue
        ends = [counts[size] for size in sizes]
        if first(node) in early and all(type(each) is int or each in early for each in ends):
            if (edges, sizes) not in found:
                found[edges, sizes] = look_up(node, edges, *ends, False, (False, False))
            node.update_arg(0, edge_list_of(found[edges, sizes]))


def node_counts(node: fx.Node) -> tuple[Size, Size] | None:
    """The sources and the targets, if it is one of gcnrt's operators and finds a Graph by them."""
    names = [each.name for each in schema_of(node.target).arguments] if is_ours(node) else []
    if names[:3] == ["edge_index", "sources", "targets"]:
        return size_of(node.args[1]), size_of(node.args[2])
    for sources, targets in _ROWS_OF_NODES:
        if {"edge_index", sources, targets}.issubset(names):
            return shape_of(argument(node, sources))[0], shape_of(argument(node, targets))[0]
    return None


def split_prelude(module: fx.GraphModule) -> Prelude:
    """Makes the edge lists the last inputs."""
    graph = module.graph
    lists, inputs = graph.find_nodes(op="call_function", target=own_edges), graph.find_nodes(op="placeholder")
    found = [first(node) for node in lists]
    edges = _part(module, [*map(first, found)])
    used = [at for at, node in enumerate(edges.graph.find_nodes(op="placeholder")) if node.users]
    prelude = Prelude(
        _part(module, lists).forward,
        edges.forward,
        [
            EdgeList(value_of(node), (value_of(each.args[1]), value_of(each.args[2])), *each.args[3:])
            for node, each in zip(lists, found, strict=True)
        ],
        used,
        [at for at in used if is_plain(inputs[at])],
    )
    for at, node in enumerate(lists):
        node.replace_all_uses_with(add_input(graph, f"edge_list_{at}", value_of(node)))
    drop_unused(graph)
    return prelude


def add_input(graph: fx.Graph, name: str, value: Tensor) -> fx.Node:
    with graph.inserting_after(graph.find_nodes(op="placeholder")[-1]):
        node = graph.placeholder(name)
    node.meta["val"] = value
    _dynamo.copy_source(None, node)
    return node


def _part(module: fx.GraphModule, results: list[fx.Node]) -> fx.GraphModule:
    """What computes these from the inputs."""
    graph, part = module.graph, fx.Graph()
    needed = {*graph.find_nodes(op="placeholder"), *results}
    for node in reversed(graph.nodes):
        needed.update(node.all_input_nodes if node in needed else ())
    copies: dict[fx.Node, fx.Node] = {}
    for node in (node for node in graph.nodes if node in needed):
        copies[node] = part.node_copy(node, copies.__getitem__)
        copies[node].meta = {}
    part.output([copies[node] for node in results])
    return fx.GraphModule(module, part)
