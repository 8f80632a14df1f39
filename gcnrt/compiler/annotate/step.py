"""A traced operation, and how the dimensions that the user's code saw map to rows.

The user's tensors may have edges, nodes and the mailbox's degree in any dimension. A node of the flow has one row
dimension, in front, and then the other dimensions in their order.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from gcnrt.compiler import build
from gcnrt.compiler.calls import Call, Slot
from gcnrt.compiler.flow import Node, Place, Shape


class Sizes(NamedTuple):
    """The SymPy symbols that stand for counts in traced shapes. All other sizes are ints."""

    edges: Any
    nodes: Any = None
    degree: Any = None


def has_counts(shape: Shape) -> bool:
    return not all(isinstance(size, int) for size in shape)


@dataclass(frozen=True)
class Value:
    node: Node
    shape: Shape  # As traced.


def place_of(shape: Shape, sizes: Sizes) -> Place | None:
    """None if rows are folded into another dimension, or come twice."""
    rows = [size for size in shape if not isinstance(size, int)]
    if rows in ([sizes.edges], [sizes.nodes, sizes.degree], [sizes.degree, sizes.nodes]):
        return Place.EDGE
    return Place.TARGET if rows == [sizes.nodes] else None if rows else Place.SHARED


@dataclass
class Step:
    """`call` holds Values where the operator takes tensors. `shape`, `dtype` and `place` are its result's."""

    call: Call
    shape: Shape
    dtype: torch.dtype
    place: Place
    sizes: Sizes

    def __getitem__(self, name: str) -> Any:
        return self.call.argument(name)

    @property
    def first(self) -> Value:
        return operands_of(self.call)[0]

    def without_rows(self, shape: Shape | None = None) -> Shape:
        return tuple(size for size in (self.shape if shape is None else shape) if size not in self.sizes)

    def rows_of(self, shape: Shape) -> list[int]:
        return [size for size in shape if size in self.sizes]

    def dim_after_rows(self, shape: Shape, dim: int) -> int:
        return len(self.without_rows(shape[: dim % len(shape)]))

    def lift(self, node: Node, place: Place | None = None) -> Node:
        """A node's value for each row of the result."""
        place = place or self.place
        return node if node.place is place else build.broadcast(node, node.place, place)

    def aligned(self, value: Value) -> Node:
        """An operand that broadcasts against the result, without the dimensions where that has rows."""
        padded = (1,) * (len(self.shape) - len(value.shape)) + value.shape
        shape = [size for size, full in zip(padded, self.shape, strict=True) if full not in self.sizes]
        if value.node.has_rows:
            return self.lift(build.reshape(value.node, shape))
        while len(shape) > len(value.shape):
            del shape[0]
        return build.reshape(value.node, shape)

    def calling(self, op: str, call: Call, convert: Callable[[Value], Node] = lambda value: value.node) -> Node:
        """A node that calls torch on what `convert` makes of each Value."""
        args: list[Node] = []

        def slot(value: Any) -> Any:
            if not isinstance(value, Value):
                return value
            args.append(convert(value))
            return Slot(len(args) - 1)

        call = call.map(slot)
        return Node(op, tuple(args), self.place, self.without_rows(), self.dtype, {"call": call})


def operands_of(call: Call) -> Sequence[Value]:
    found: list[Any] = []
    call.map(found.append)
    return [value for value in found if isinstance(value, Value)]
