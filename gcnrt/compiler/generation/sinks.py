"""A sink is where work on edges ends: in a reduction, or in a tensor that something other than a kernel reads."""

from collections.abc import Container
from dataclasses import dataclass

import torch

from gcnrt.compiler import build
from gcnrt.compiler.flow import Flow, Node, Place
from gcnrt.compiler.generation.layouts import RESHAPES, View, is_computable, layouts_for, operand_views, views_in
from gcnrt.compiler.generation.reading import Operand, Reader
from gcnrt.compiler.passes.fusion import sparse_product
from gcnrt.ops.primitive import FLOATS, wide
from gcnrt.ops.programs import Result
from gcnrt.ops.programs.terms import cast, number

ACCUMULATIONS = ("softmax_sum", "deviation", "moments")  # Only a generated kernel does these.
# Beyond these, a thread would run out of registers.
MOST_OPERANDS, MOST_OPERATIONS, MOST_RESULTS = 24, 96, 8


@dataclass(eq=False)
class Sink:
    node: Node
    reader: Reader
    view: View
    results: list[Result]
    depth: int = 0  # One more than that of any sink that it depends on.

    @property
    def reduces(self) -> bool:
        return self.node.place is not Place.EDGE

    def finished(self, outputs: list[Node]) -> Node:
        """What takes the node's place, given a node for each result."""
        node, shape = self.node, self.view if self.view[0] > 1 else self.view[1:]
        if node.op == "moments":
            args = (outputs[0], *(build.reshape(build.expand(each, shape), node.args[0].shape) for each in outputs[1:]))
            return node.but(op="joined_moments", args=args)
        y = outputs[0]
        if node.op == "softmax_sum":  # The total is at least one, or else zero with the sum.
            total = build.pointwise(torch.ops.aten.clamp_min.default, outputs[1], 0.5)
            y = build.cast(build.arithmetic("div", y, build.with_rank(total, len(y.shape))), node.dtype)
        return build.reshape(build.expand(y, shape), node.shape)


def find_sinks(flow: Flow, keys: dict[Operand, int]) -> list[Sink]:
    nodes, sinks = flow.count_uses(), dict[Node, Sink]()
    reduced = [node.args[0] for node in nodes if node.op == "reduce"]
    needed = {*flow.outputs.values(), *flow.effects}
    for node in reversed(nodes):
        if node not in needed:
            continue
        if node.op == "reduce" and reduced.count(node.args[0]) == 1 and (product := sparse_product(node)):
            needed.update([product[0], *product[1]])  # An SpMM, whose weights may be sinks.
        elif _is_sink(node) and ((sink := _read(node, keys, ())).reduces or node in sink.reader.computed):
            sinks[node] = sink
            needed.update(each.node for each in sink.reader.operands)
        else:
            needed.update(node.args)
    depths: dict[Node, int] = {}
    for node in nodes:
        args = [each.node for each in sinks[node].reader.operands] if node in sinks else node.args
        depths[node] = max((depths[arg] for arg in args), default=0) + (node in sinks)
    for node, sink in sinks.items():  # What an earlier pass has stored is not computed again.
        earlier = {each for each in sink.reader.computed if each in sinks and depths[each] < depths[node]}
        loaded = earlier | {each.node for each in sink.reader.operands}
        sinks[node] = _in_layout(node, sink.reader.layout, sink.view, keys, loaded) if earlier else sink
        sinks[node].depth = depths[node]
    return list(sinks.values())[::-1]


def _is_sink(node: Node) -> bool:
    if node.op in ("reduce", *ACCUMULATIONS):
        return node.dtype in FLOATS and node.width > 0 and node.attrs.get("ties") != "first"
    return is_computable(node) and node.dtype in FLOATS


def _read(node: Node, keys: dict[Operand, int], stored: Container[Node]) -> Sink:
    """In the layout in which it computes the most."""
    width = node.args[0].width if node.op == "moments" else node.width
    layouts = dict.fromkeys([(1, width), *(each for part in _beneath(node) for each in layouts_for(part))])
    views = [(layout, view) for layout in layouts for view in views_in(layout, width)]
    if node.op == "softmax_sum":
        views = [(layout, view) for layout, view in views if operand_views(node, view, layout)]
    sink = max((_in_layout(node, *each, keys, stored) for each in views), key=lambda each: len(each.reader.computed))
    is_too_large = len(sink.reader.operands) > MOST_OPERANDS or len(sink.reader.computed) > MOST_OPERATIONS
    if not is_too_large:
        return sink
    parts = list(sink.reader.computed)  # Operands first, so this leaves the earlier half to other passes.
    return _read(node, keys, {*parts[: len(parts) // 2], *(each.node for each in sink.reader.operands)})


def _beneath(node: Node) -> list[Node]:
    """The nodes whose shapes bear on its layout."""
    found, pending = {node: None}, list(node.args)
    while pending:
        each = pending.pop()
        if each not in found and (each.op in (*RESHAPES, "broadcast") or is_computable(each)):
            found[each] = None
            pending += () if each.op == "linear" else each.args
    return [each for each in found if each.op != "moments"]


def _in_layout(node: Node, layout: View, view: View, keys: dict[Operand, int], stored: Container[Node]) -> Sink:
    reader, dtype = Reader(layout, keys, stored), node.dtype
    if node.place is Place.EDGE:
        return Sink(node, reader, view, [Result("edge", (reader.term(node, view),), dtype)])
    views = operand_views(node, view, layout) if node.op == "softmax_sum" else [view]
    x, *others = (reader.term(arg, each) for arg, each in zip(node.args, views or (), strict=True))
    if node.op == "softmax_sum":
        results = [Result("weighed", (x, value), wide(dtype)) for value in (others[0], number(1, dtype))]
    elif node.op == "moments":
        results = [
            Result("sum", (number(1, dtype),), dtype),
            Result("centre", (x,), dtype),
            Result("deviation", (x,), dtype),
        ]
    elif node.op == "deviation":
        results = [Result("deviation", (x,), dtype)]
    elif node["ties"]:  # Values tie once they are rounded.
        results = [Result("pyg_" * (node["ties"] == "pyg") + node["how"], (cast(x, dtype),), dtype)]
    else:
        results = [Result(node["how"], (x,), dtype)]
    return Sink(node, reader, view, results)
