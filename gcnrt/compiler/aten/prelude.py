"""Finds a graph's Graphs before its compiled part runs.

An operator that is given a Graph's own edge list goes straight to the plans, where any other list costs it a checksum
and a wait. That list must be an input, because Inductor writes over what it has computed once it is done with it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from gcnrt import _dynamo
from gcnrt._compat import Operator, schema_of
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
    is_plain,
    shape_of,
    size_of,
    value_of,
)
from gcnrt.graph import Graph, edge_list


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
        if (sizes := _node_counts(node)) is None or (edges := original(first(node))).target is own_edges:
            continue
        ends = [counts[size] for size in sizes]
        if first(node) in early and all(type(each) is int or each in early for each in ends):
            if (edges, sizes) not in found:
                found[edges, sizes] = look_up(node, edges, *ends, False, (False, False))
            node.update_arg(0, edge_list_of(found[edges, sizes]))


def _node_counts(node: fx.Node) -> tuple[Size, Size] | None:
    if node.target is torch.ops.gcnrt.attention.default:
        return shape_of(argument(node, "value"))[0], shape_of(argument(node, "query"))[0]
    is_ours = isinstance(node.target, Operator) and node.target.namespace == "gcnrt"
    if is_ours and [each.name for each in schema_of(node.target).arguments[:3]] == ["edge_index", "sources", "targets"]:
        return size_of(node.args[1]), size_of(node.args[2])
    return None


def split_prelude(module: fx.GraphModule) -> tuple[Callable[..., Sequence[Tensor]], list[Tensor]]:
    """Makes the edge lists the last inputs. Returns what finds them from the others, and their fake values."""
    graph, prelude = module.graph, fx.Graph()
    lists, inputs = graph.find_nodes(op="call_function", target=own_edges), graph.find_nodes(op="placeholder")
    needed = {*inputs, *lists}
    for node in reversed(graph.nodes):
        needed.update(node.all_input_nodes if node in needed else ())
    copies: dict[fx.Node, fx.Node] = {}
    for node in (node for node in graph.nodes if node in needed):
        copies[node] = prelude.node_copy(node, copies.__getitem__)
        copies[node].meta = {}
    prelude.output([copies[node] for node in lists])
    for node in lists:
        with graph.inserting_after(inputs[-1]):
            inputs.append(graph.placeholder(f"edge_list_{len(inputs)}"))
        inputs[-1].meta["val"] = value_of(node)
        _dynamo.copy_source(None, inputs[-1])
        node.replace_all_uses_with(inputs[-1])
    drop_unused(graph)
    return fx.GraphModule(module, prelude).forward, [*map(value_of, lists)]
