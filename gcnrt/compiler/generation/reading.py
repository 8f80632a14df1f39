"""Reads nodes on the edges as terms, down to the tensors that a kernel must be given."""

from collections.abc import Container
from typing import NamedTuple

import torch

from gcnrt.compiler import build
from gcnrt.compiler.flow import Node, Place, Shape
from gcnrt.compiler.generation.layouts import ARITHMETIC, RESHAPES, View, is_computable, operand_views, summed_columns
from gcnrt.compiler.generation.pointwise import as_term
from gcnrt.compiler.passes.patterns import calls
from gcnrt.ops.programs.terms import Slot, Term, apply, cast, load, number, total, where

PLACES = {Place.SOURCE: "source", Place.TARGET: "target", Place.EDGE_TYPE: "type", Place.SHARED: "shared"}


class Operand(NamedTuple):
    node: Node
    slot: Slot
    column: int | None = None  # Of a linear map's input or weight, if it is just one.

    def given(self, lead: Shape = ()) -> Node:
        """As the kernel takes it. `lead` is the dimensions that a perceptron's rows have before their columns."""
        x = build.cast(self.node, self.slot.dtype)
        if self.column is not None:
            count = x.shape[-1]
            x = x if x.has_rows else build.reshape(build.permute(x, (1, 0)), (x.width,))
            x = build.split(x, [x.width // count] * count)[self.column]
        return build.reshape(x, lead * x.has_rows + self.slot.shape)


class Reader:
    """For one layout. `keys` numbers the operands of a whole flow. Nodes that are `stored` are loaded."""

    def __init__(self, layout: View, keys: dict[Operand, int], stored: Container[Node]) -> None:
        self.layout, self._keys, self._stored = layout, keys, stored
        self.operands: dict[Operand, None] = {}
        self.computed: dict[Node, None] = {}  # Without views.
        self._read: dict[tuple[Node, View, str], Term] = {}

    def term(self, node: Node, view: View, place: str = "edge") -> Term:
        """`place` is where its rows are. The term may be single along a side on which the node is only expanded."""
        if (key := (node, view, place if node.has_rows else "shared")) not in self._read:
            self._read[key] = self._term(*key)
        return self._read[key]

    def _term(self, node: Node, view: View, place: str) -> Term:
        if node.op == "number":
            return number(node["value"], node.dtype)
        if place == "edge" and node.origin in PLACES:
            return self.term(node.args[0], view, PLACES[node["origin"]])
        may_read = node.op in RESHAPES or (node not in self._stored and self._is_worth_computing(node))
        views = operand_views(node, view, self.layout) if may_read else None
        if views is None:
            return self._load(node, view, place)
        if node.op == "linear":
            return self._linear(node, view)
        args = [self.term(arg, each, place) for arg, each in zip(node.args, views, strict=True)]
        if node.op in RESHAPES:
            return args[0]
        self.computed[node] = None
        return self._computed(node, args)

    def _is_worth_computing(self, node: Node) -> bool:
        """Logic on given masks is left to be done once, and kept with the graph."""
        is_logic = node.dtype == torch.bool and all(arg.dtype == torch.bool for arg in node.args)
        return is_computable(node) and (not is_logic or any(map(self._is_worth_computing, node.args)))

    def _linear(self, node: Node, view: View) -> Term:
        (x, weight, *bias), self.computed[node] = node.args, None
        y = number(0, node.dtype)
        for at in range(x.width):
            y = apply("fma", self._load(x, (1, 1), "edge", at), self._load(weight, view, "shared", at), y)
        return y + self.term(bias[0], view) if bias else y

    def _load(self, node: Node, view: View, place: str, column: int | None = None) -> Term:
        is_mask = node.dtype == torch.bool
        operand = Operand(node, Slot(place, torch.float32 if is_mask else node.dtype, *view), column)
        self.operands[operand] = None
        loaded = load(self._keys.setdefault(operand, len(self._keys)), operand.slot)
        return apply("ne", loaded, 0) if is_mask else loaded

    def _computed(self, node: Node, args: list[Term]) -> Term:
        """16-bit arithmetic is done in float32, and rounded only where a cast says so."""
        x, width = args[0], summed_columns(node)
        if node.op in ARITHMETIC:
            return apply(node.op, *args)
        if node.op == "cast":
            return cast(x, node.dtype)
        if node.op == "pointwise":
            return as_term(node, args)
        if node.op == "sum":
            return total(x, width)
        if calls(node, "linalg_vector_norm"):  # Its gradient at zero is zero.
            is_zero = apply("eq", squares := total(x * x, width), 0)
            return where(is_zero, 0, apply("sqrt", where(is_zero, 1, squares)))
        return _layer_norm(node, args, width)


def _layer_norm(node: Node, args: list[Term], width: int) -> Term:
    call, x = node["call"], args[0]
    centred = x - total(x, width) / width
    y = centred * (1 / apply("sqrt", total(centred * centred, width) / width + call.argument("eps")))
    for name, op in (("weight", "mul"), ("bias", "add")):
        y = y if call.argument(name) is None else apply(op, y, cast(args[call.argument(name).index], y.dtype))
    return y
