"""Batch normalisation over edges, as part of a region: one pass takes its statistics, and the next applies them."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import fx

from gcnrt.compiler import build
from gcnrt.compiler.annotate.step import Value
from gcnrt.compiler.aten.effects import storage_of
from gcnrt.compiler.aten.nodes import ORIGIN, argument, insert, is_float, name_of, value_of
from gcnrt.compiler.aten.rows import EDGES
from gcnrt.compiler.flow import Node, Place
from gcnrt.compiler.runtime.moments import update_running
from gcnrt.ops.primitive import wide
from gcnrt.ordering import in_order

_RUNNING = ("running_mean", "running_var")


class Norm(NamedTuple):
    """A batch normalisation that updates running statistics, and the values that go into them."""

    node: fx.Node
    mean: Node
    variance: Node

    def is_touched_by(self, other: fx.Node) -> bool:
        running = {storage_of(argument(self.node, name)) for name in _RUNNING}
        return not running.isdisjoint(map(storage_of, other.all_input_nodes))

    def hand_over(self, before: fx.Node, mean: fx.Node, variance: fx.Node) -> None:
        """Updates the running statistics from these, which leaves the node without an effect."""
        running = [argument(self.node, name) for name in _RUNNING]
        insert(before, update_running, *running, mean, variance, argument(self.node, "momentum"), value=())
        self.node.args = (*self.node.args[:3], None, None, *self.node.args[5:])


def is_training_norm(node: fx.Node) -> bool:
    if name_of(node) != "batch_norm" or argument(node, "training") is not True or not is_float(node):
        return False
    is_tracked = {argument(node, name) is not None for name in _RUNNING}
    return len(is_tracked) == 1 and all(type(argument(node, name)) in (int, float) for name in ("momentum", "eps"))


def read_norm(node: fx.Node, operand: Callable[[fx.Node], Value | None]) -> tuple[Value, Norm | None] | None:
    """None unless its rows can be made again from the nodes'. Inductor normalises stored ones as fast."""
    given = {name: operand(each) for name in ("input", "weight", "bias") if (each := argument(node, name)) is not None}
    values = {name: value for name, value in given.items() if value is not None}
    rows = values.get("input")
    if len(values) < len(given) or rows is None or rows.shape[:1] != (EDGES,) or len(rows.shape) != 2:
        return None
    if not rows.node.width or not _reads_nodes(rows.node):
        return None
    dtype, width = wide(rows.node.dtype), rows.node.width
    x, *_ = cast = [build.cast(value.node, dtype) for value in values.values()]
    mean, variance, unbiased = build.split(Node("moments", (x,), Place.SHARED, (3 * width,), dtype), [width] * 3)
    shifted = build.add(variance, build.number(argument(node, "eps"), dtype))
    scale = build.pointwise(torch.ops.aten.rsqrt.default, shifted)
    y = build.mul(build.arithmetic("sub", x, mean), build.mul(scale, cast[1]) if "weight" in values else scale)
    y = build.cast(build.add(y, cast[-1]) if "bias" in values else y, value_of(node).dtype)
    for each in in_order([y, unbiased]):
        each.line = each.line or node.meta[ORIGIN].line
    return Value(y, rows.shape), Norm(node, mean, unbiased) if argument(node, _RUNNING[0]) is not None else None


def _reads_nodes(x: Node, may_project: bool = True) -> bool:
    """Whether it is a broadcast, with at most arithmetic and one linear map after that."""
    if x.op == "linear":
        return may_project and _reads_nodes(x.args[0], False)
    is_simple = x.op in ("add", "sub", "mul", "cat", "cast", "reshape")
    return x.op == "broadcast" or (is_simple and any(_reads_nodes(arg, may_project) for arg in dict.fromkeys(x.args)))
