"""Reads an operation on rows of edges into a flow, with the rules that serve `fuse`."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import sympy
import torch
from torch import fx

from gcnrt.compiler.annotate.rules import as_autocast_gave, by_rule, takes_sizes
from gcnrt.compiler.annotate.step import Sizes, Step, Value
from gcnrt.compiler.aten.markers import MARKERS
from gcnrt.compiler.aten.nodes import (
    ORIGIN,
    Size,
    argument,
    calls,
    first,
    is_plain,
    name_of,
    shape_of,
    size_of,
    value_of,
)
from gcnrt.compiler.calls import Call
from gcnrt.compiler.flow import Node, Place, Shape

EDGES: Any = sympy.Symbol("edges", integer=True, positive=True)  # In a Value's shape.


class Given(NamedTuple):
    """What an input of a flow is: a node of the ATen graph, whose rows lie along `dim`."""

    node: fx.Node
    dim: int | None

    def __repr__(self) -> str:
        return f"{self.node.name}:{self.dim}"  # `merge_common` tells inputs apart by this.


def given(node: fx.Node, dim: int | None, place: Place, shape: Shape) -> Node:
    if place is Place.SHARED:
        return Node("weight", (), place, shape, value_of(node).dtype, {"index": Given(node, None)})
    return Node("input", (), place, shape, value_of(node).dtype, {"of": "edges", "key": Given(node, dim)})


class Rows:
    """Any tensor that has exactly one dimension as long as an index may be read as having a row for each edge."""

    def __init__(self, graph: fx.Graph) -> None:
        markers = [node for node in graph.nodes if node.target in MARKERS]
        counts = [size for node in markers for size in (*shape_of(node.args[1]), size_of(node.args[2]))]
        self._counts = {symbol for count in counts for symbol in sympy.sympify(count).free_symbols}

    def shape(self, node: fx.Node, length: Size) -> Shape | None:
        """With EDGES for the rows. Another symbolic size is a width, which the compilation then takes as fixed."""
        sizes = value_of(node).shape
        if shape_of(node).count(length) > 1 or not all(
            size_of(each) == length or self._is_width(each) for each in sizes
        ):
            return None
        return tuple(EDGES if size_of(size) == length else int(size) for size in sizes)

    def _is_width(self, size: Any) -> bool:
        if isinstance(size_of(size), int):
            return True
        return size.node.hint is not None and self._counts.isdisjoint(size_of(size).free_symbols)

    def outside(self, node: fx.Node, length: Size) -> Value | None:
        """A tensor that the flow is given."""
        shape = self.shape(node, length) if is_plain(node) else None
        if shape is None:
            return None
        dim, widths = shape.index(EDGES) if EDGES in shape else None, tuple(n for n in shape if n is not EDGES)
        return Value(given(node, dim, Place.SHARED if dim is None else Place.EDGE, widths), shape)

    def read(self, node: fx.Node, length: Size, operand: Callable[[fx.Node], Value | None]) -> Value | None:
        """None unless each row of the result is made from the same row of the operands, and from nothing random."""
        whole, item = (first(node), node.args[1]) if calls(node, operator.getitem) else (node, None)
        shape = self.shape(node, length) if is_plain(node) else None
        if shape is None or EDGES not in shape or not name_of(whole):
            return None
        device, operands = value_of(node).device, dict[fx.Node, Any]()
        for each in whole.all_input_nodes:
            if isinstance(value_of(each), torch.SymInt):
                is_read = isinstance(size_of(each), int) or takes_sizes(
                    name_of(whole), each is argument(whole, "fill_value")
                )
                operands[each] = size_of(each) if is_read else None
            else:
                operands[each] = operand(each) if is_plain(each) and value_of(each).device == device else None
        if any(each is None for each in operands.values()):
            return None
        call = Call(whole.target, whole.args, tuple(whole.kwargs.items()), item)  # type: ignore[arg-type]
        call = call.map(lambda each: operands[each] if isinstance(each, fx.Node) else each)
        result = by_rule(Step(call, shape, value_of(node).dtype, Place.EDGE, Sizes(EDGES)), device, False)
        if result is None or result.op == "random":
            return None
        _finish(result, node, {each.node for each in operands.values() if isinstance(each, Value)})
        return Value(result, shape)


def _finish(result: Node, node: fx.Node, old: set[Node]) -> None:
    """Gives the new nodes their line, and autocast's casts."""
    origin, pending = node.meta[ORIGIN], [result]
    while pending:
        if (each := pending.pop()) not in old and each.line is None:
            old.add(each)
            each.args = as_autocast_gave(each) if origin.has_autocast else each.args
            each.line = origin.line
            pending += each.args
