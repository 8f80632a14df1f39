"""Reads a network as a program."""

import functools
import operator

import torch

from gcnrt.compiler import build
from gcnrt.compiler.flow import Node, Place
from gcnrt.compiler.generation.layouts import View
from gcnrt.compiler.generation.networks import Network, can_hold, columns_of, parts_of
from gcnrt.compiler.generation.reading import PLACES, Reader
from gcnrt.ops.primitive import wide
from gcnrt.ops.programs import Result, write
from gcnrt.ops.programs.terms import Term, cast, gemm, total


class NetworkReader(Reader):
    """It also computes what only leads to the network, such as a product of two gathered rows."""

    def __init__(self, network: Network, has_graph: bool, in_networks: set[Node]) -> None:
        super().__init__((1, 1), {}, in_networks - {*network.members})
        self.network, self._has_graph = network, has_graph
        self._results = {sink: self._result(sink) for sink in network.sinks}
        places = {each.slot.place for each in self.operands} | {sink.place.value for sink in network.sinks}
        rows = (
            "edge" if places <= {"edge", "shared"} and any(s.slot.place == "edge" for s in self.operands) else "target"
        )
        self.program, self._order = write(rows, dict.fromkeys(self._results.values()))

    def replacements(self) -> dict[Node, Node]:
        """What takes the place of each sink."""
        operands, lead = list(self._keys), () if self._has_graph else self.network.lead
        args = tuple(operands[key].given(lead) for key in self._order)
        outputs = {
            result: Node(
                "edge_program", args, Place(s.place), lead + s.shape, s.dtype, {"program": self.program, "item": at}
            )
            for at, (result, s) in enumerate(
                zip(dict.fromkeys(self._results.values()), self.program.slots, strict=True)
            )
        }
        return {sink: _finished(sink, outputs[result]) for sink, result in self._results.items()}

    def _result(self, sink: Node) -> Result:
        if sink.op != "reduce":
            return Result("edge", (self._row(sink),), sink.dtype)
        return Result("sum", (self._row(sink.args[0]),), wide(sink.dtype) if sink["how"] == "mean" else sink.dtype)

    def _row(self, node: Node, place: str = "edge") -> Term:
        return self.term(node, (1, columns_of(node)), place)

    def _term(self, node: Node, view: View, place: str) -> Term:
        if node.op == "number":
            return super()._term(node, view, place)
        if place == "edge" and node.origin in PLACES:
            return self._row(node.args[0], PLACES[node["origin"]])
        is_private = node.uses == 1 and node.op != "linear" and node not in self._stored
        if place != "edge" or not (node in self.network.members or (is_private and can_hold(node, self._has_graph))):
            return self._load(node, view, place)
        if node.op == "reshape":
            return self._row(node.args[0])
        self.computed[node] = None
        return self._gemms(node) if node.op == "linear" else self._computed(node, [*map(self._row, node.args)])

    def _gemms(self, node: Node) -> Term:
        (x, weight, *bias), parts = node.args, parts_of(node.args[0])
        weights = [weight] if len(parts) == 1 else build.split(weight, [*map(columns_of, parts)])
        products = (self._product(cast(self._row(a), x.dtype), b) for a, b in zip(parts, weights, strict=True))
        return functools.reduce(operator.add, [*products, *map(self._row, bias)])

    def _product(self, x: Term, weight: Node) -> Term:
        outputs, inputs = weight.shape
        if 1 not in weight.shape:
            return gemm("linear", x, self._load(weight, (outputs, inputs), "shared"))
        product = x * self._load(weight, (1, weight.width), "shared")
        return product if inputs == 1 else total(product, inputs)


def _finished(sink: Node, y: Node) -> Node:
    if sink.op == "reduce" and sink["how"] == "mean":
        degree = build.pointwise(torch.ops.aten.clamp_min.default, build.degree(y.dtype, 1), 1)
        y = build.cast(build.arithmetic("div", y, degree), sink.dtype)
    return build.reshape(y, sink.shape)
