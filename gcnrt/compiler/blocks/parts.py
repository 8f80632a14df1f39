"""A stretch of a graph's operations as a graph of its own."""

from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx

from gcnrt import _dynamo
from gcnrt._compat import no_dispatch_modes
from gcnrt.compiler.aten.nodes import first, is_plain, shape_of, size_of, value_of
from gcnrt.compiler.blocks.cuts import is_number, symbol_inputs


class Part(NamedTuple):
    """`inputs` and `outputs` are nodes of the whole graph. Parts with one `form` compute the same of their inputs."""

    graph: fx.Graph
    inputs: list[fx.Node]
    outputs: list[fx.Node]
    form: Hashable


def part_of(module: fx.GraphModule, operations: Sequence[fx.Node], shared: Sequence[fx.Node], is_last: bool) -> Part:
    """It takes every symbol first and `shared` last. The last part gives the graph's results.

    Each tensor that it gives is a copy, which Inductor drops unless it would be a view, or have other strides.
    """
    graph, members, output = fx.Graph(), set(operations), module.graph.output_node()
    outputs = [node for node in operations if any(user not in members and not is_number(user) for user in node.users)]
    outputs = [*first(output)] if is_last else outputs
    given, made = dict.fromkeys(symbol_inputs(module.graph)), dict[fx.Node, None]()
    sizes = {size_of(each): each for each in given}

    def find(node: fx.Node) -> None:
        if isinstance(value_of(node), torch.SymInt) and node not in members:
            given[sizes.setdefault(size_of(node), node)] = None
        elif node in members or node.op == "get_attr" or is_number(node):
            for each in (each for each in node.all_input_nodes if each not in made):
                find(each)
            made[node] = None
        elif node not in shared:
            given[node] = None

    for node in (*operations, *(output.all_input_nodes if is_last else ())):
        find(node)
    copies = {node: graph.placeholder(f"input_{at}") for at, node in enumerate([*given, *shared])}
    for node, new in copies.items():
        new.meta |= {"val": value_of(node), _dynamo.MAY_CHANGE: bool(node.meta.get(_dynamo.MAY_CHANGE))}
        _dynamo.copy_source(None, new)

    def copy_of(node: fx.Node) -> fx.Node:
        return copies[node if node in copies else sizes[size_of(node)]]

    def result(node: fx.Node) -> fx.Node:
        options: dict[str, Any] = {} if is_last else {"memory_format": torch.contiguous_format}
        if not is_plain(node):
            return copy_of(node)
        new = graph.call_function(torch.ops.aten.clone.default, (copy_of(node),), options)
        new.meta["val"] = value_of(node)
        return new

    for node in made:
        copies[node] = graph.node_copy(node, copy_of)
    end = graph.output(tuple(fx.node.map_arg(outputs, result)))
    end.meta[_dynamo.MAY_CHANGE] = output.meta.get(_dynamo.MAY_CHANGE, ()) if is_last else ()
    return Part(graph, [*given, *shared], outputs, _form_of(graph, module))


def spelling_of(node: fx.Node, name: Callable[[fx.Node], Any]) -> Hashable:
    """Its operator and arguments, with a name for each operand."""
    return node.target, repr(fx.node.map_arg((node.args, node.kwargs), lambda each: f"%{name(each)}"))


def layout_of(value: Any) -> Hashable:
    if not isinstance(value := value_of(value), Tensor):
        return size_of(value) if isinstance(value, (int, torch.SymInt)) else None
    return shape_of(value), value.dtype, value.device


def _form_of(graph: fx.Graph, module: fx.GraphModule) -> Hashable:
    places = {node: at for at, node in enumerate(graph.nodes)}

    def form(node: fx.Node) -> Hashable:
        if node.op != "get_attr":
            return layout_of(node) if node.op == "placeholder" else spelling_of(node, places.__getitem__)
        if isinstance(held := attrgetter(str(node.target))(module), fx.GraphModule):
            return _form_of(held.graph, held)
        with no_dispatch_modes():
            return layout_of(held), repr(held.tolist())

    return tuple(map(form, graph.nodes))
