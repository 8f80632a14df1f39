"""Applies the rules to a graph, for as many symbols as they allow."""

import operator
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch import fx

from gcnrt._compat import Operator, schema_of
from gcnrt._dynamo import symbolic_kernels
from gcnrt.compiler.aten.effects import drop_unused
from gcnrt.compiler.aten.nodes import Size, argument, size_of, symbols_of, value_of
from gcnrt.compiler.padding import arithmetic, indexing, layouts, operators, reductions  # noqa: F401 (they hold rules)
from gcnrt.compiler.padding.editor import Editor, Refused, is_pointwise, tensors_of
from gcnrt.compiler.padding.rules import RULES, pointwise

IS_REFUSED = "gcnrt_is_refused"  # Among the `meta` of a node that is in the way.
_MOST_LETTERS = 120  # Of a reason.


def has_rule(function: Any, args: Sequence[Any]) -> bool:
    """Otherwise the call must be decomposed first."""
    if torch.Tag.pointwise in function.tags:
        return len(args) == 2 or not symbols_of(*args)
    return schema_of(function).name in RULES


def pad(symbols: Mapping[Size, fx.Node], slack: fx.Node, allowed: Collection[Size]) -> dict[Size, str]:
    """Rewrites the graph that these inputs belong to. Returns the allowed symbols that it refuses, and for what."""
    graph, refused = slack.graph, dict[Size, str]()
    editor = Editor(symbols, slack, set(allowed))
    with value_of(slack).fake_mode, symbolic_kernels():
        for editor.node in list(graph.nodes):
            layouts.restate_stack(editor, editor.node)
    written = {node: (node.args, node.kwargs) for node in graph.nodes}
    while padded := set(allowed) - set(refused):
        editor = Editor(symbols, slack, padded)
        try:
            with value_of(slack).fake_mode, symbolic_kernels():
                for editor.node in written:
                    _apply_rule(editor, editor.node)
        except Exception as error:  # Such as arithmetic that is not known, which is no reason to stop compiling.
            why = f"{editor.node.target}" if isinstance(error, Refused) else f"{editor.node.target} ({error!r})"
            named = padded & getattr(error, "symbols", set())
            refused |= dict.fromkeys(named or padded & _symbols_around(editor.node) or padded, why[:_MOST_LETTERS])
            editor.node.meta[IS_REFUSED] = True
            _restore(graph, written)
        else:
            drop_unused(graph)
            break
    return refused


def _apply_rule(editor: Editor, node: fx.Node) -> None:
    if falling := editor.padded & {s for size in _sizes(node) for s in arithmetic.falling_symbols(size)}:
        raise Refused(*falling)
    is_number = isinstance(value_of(node), (torch.SymInt, torch.SymFloat, torch.SymBool, int, float))
    if node.op != "call_function" or node.target is operator.getitem or is_number:
        return
    if editor.padded.isdisjoint(_symbols_around(node)):
        return
    if is_pointwise(node):
        return pointwise(editor, node)
    if not isinstance(node.target, Operator) or (rule := RULES.get(schema_of(node.target).name)) is None:
        raise Refused
    numbers: list[fx.Node] = []
    for each in schema_of(node.target).arguments:
        fx.node.map_arg(None if each.name in rule.sizes else argument(node, each.name), numbers.append)
    if editor.is_padded(*numbers):
        raise Refused(*numbers)
    rule.rewrite(editor, node)


def _sizes(node: fx.Node) -> list[Size]:
    return [size_of(size) for each in tensors_of(node) for size in each.shape]


def _symbols_around(node: fx.Node) -> set[Size]:
    nodes = node, *node.all_input_nodes
    return symbols_of(*nodes, *(size for each in nodes for size in _sizes(each)))


def _restore(graph: fx.Graph, written: Mapping[fx.Node, tuple[tuple[object, ...], dict[str, object]]]) -> None:
    for node, (args, kwargs) in written.items():
        node.args, node.kwargs = args, kwargs  # type: ignore[assignment]
    for node in reversed([node for node in graph.nodes if node not in written]):
        graph.erase_node(node)
