"""Finds the perceptrons that no region holds, such as those on nodes. They get the kernel of a network on edges."""

from collections.abc import Iterator
from typing import NamedTuple

from torch import fx

from gcnrt.compiler.annotate.step import Value
from gcnrt.compiler.aten.deferred import may_be_in_network
from gcnrt.compiler.aten.effects import Writes, is_barrier, is_pure
from gcnrt.compiler.aten.nodes import Size, is_float, name_of, shape_of
from gcnrt.compiler.aten.regions import escapes
from gcnrt.compiler.aten.rows import EDGES, Rows
from gcnrt.compiler.generation.networks import can_hold
from gcnrt.ordering import in_order


class Perceptron(NamedTuple):
    """It grows from a linear map, and ends before anything else reads one of its values."""

    values: dict[fx.Node, Value]
    length: Size
    before: fx.Node


def find_perceptrons(graph: fx.Graph) -> Iterator[Perceptron]:
    """The caller may replace each one's members before it asks for the next."""
    rows, writes, taken = Rows(graph), Writes(graph), set[fx.Node]()
    for node in [each for each in graph.nodes if may_be_in_network(each)]:
        if node not in taken and (found := _Grower(rows, writes, shape_of(node)[0]).grow(node)).values:
            taken.update(found.values)
            yield found


class _Grower:
    def __init__(self, rows: Rows, writes: Writes, length: Size) -> None:
        self._rows, self._writes, self._length = rows, writes, length
        self._values: dict[fx.Node, Value] = {}

    def grow(self, node: fx.Node) -> Perceptron:
        while node.op != "output" and not is_barrier(node):
            if not self._values or any(each in self._values for each in node.all_input_nodes):
                if (value := self._read(node)) is None or not _fits(value):
                    break
                self._values[node] = value
            node = node.next
            if node.prev in self._values and escapes(node.prev):
                break
        return Perceptron(self._values, self._length, node)

    def _read(self, node: fx.Node) -> Value | None:
        may_move = is_pure(node) and not self._writes.touch(node)
        return self._rows.read(node, self._length, lambda x: self._operand(x, node)) if may_move else None

    def _operand(self, node: fx.Node, user: fx.Node) -> Value | None:
        if node in self._values or not is_float(node):
            return self._values.get(node)
        is_joined = name_of(node) == "cat" and len(node.users) == 1 and node.next is user and name_of(user) == "linear"
        return (is_joined and self._read(node)) or self._rows.outside(node, self._length)


def _fits(value: Value) -> bool:
    """Its rows come first, and a kernel can compute all that has them."""
    nodes = [each for each in in_order([value.node]) if each.has_rows]
    is_ordered = value.shape[0] is EDGES and all(each["key"].dim == 0 for each in nodes if each.op == "input")
    joined = [each.args[0] for each in nodes if each.op == "linear"]
    joined += [each.args[0] for each in joined if each.op == "cast"]
    return is_ordered and all(each.op == "input" or can_hold(each, False) or each in joined for each in nodes)
