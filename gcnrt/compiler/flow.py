"""The message-passing data flow graph: each value says where it lives, and each operation how it moves data."""

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from gcnrt.compiler.errors import Line
from gcnrt.compiler.target import Target, Verdict
from gcnrt.ordering import in_order

Shape = tuple[int, ...]


class Place(enum.Enum):
    """What a value has a row for."""

    SOURCE = "source"
    TARGET = "target"
    NODE = "node"  # One value that serves as both of those.
    EDGE = "edge"
    NODE_TYPE = "node type"
    EDGE_TYPE = "edge type"
    SOURCE_PAIR = "source and edge type"  # Each distinct pair that the edges have.
    TARGET_PAIR = "target and edge type"
    SHARED = "shared"  # Nothing: it has no rows.


class Movement(enum.Enum):
    NONE = ""  # An input, or work on shared values.
    DENSE = "dense"  # Each row is made from the same row of its operands.
    BROADCAST = "broadcast"
    REDUCE = "reduce"
    NORMALIZE = "normalize"  # Over each target's edges, and back onto them.
    FUSED = "fused"  # A primitive that broadcasts, computes and perhaps reduces.
    PINNED = "pinned"  # Random, or mixing rows: it runs where it was written.


_MOVEMENTS = {
    Movement.NONE: "input weight constant number degree ids types",
    Movement.BROADCAST: "broadcast",
    Movement.REDUCE: "reduce reduce_integers softmax_sum deviation",
    Movement.NORMALIZE: "softmax",
    Movement.FUSED: "aggregate aggregate_linear aggregate_typed attention edge_map edge_program gat project_pairs "
    "typed_linear",
    Movement.PINNED: "random opaque effect masked stand_in moments joined_moments",
}
_MOVEMENT_OF = {op: movement for movement, ops in _MOVEMENTS.items() for op in ops.split()}
VIEWS = ("reshape", "expand", "permute", "part")


@dataclass(eq=False, repr=False)
class Node:
    """An operation and its result, which is a tensor [rows of `place`, *shape]. A shared one is just [*shape]."""

    op: str
    args: tuple["Node", ...]
    place: Place
    shape: Shape
    dtype: torch.dtype
    attrs: dict[str, Any] = field(default_factory=dict)
    line: Line | None = None
    uses: int = 1  # As `rewrite` last counted them.

    def __getitem__(self, name: str) -> Any:
        return self.attrs[name]

    def __repr__(self) -> str:
        return f"<{self.op} at {self.place.value} {list(self.shape)}>"

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def has_rows(self) -> bool:
        return self.place is not Place.SHARED

    @property
    def movement(self) -> Movement:
        return _MOVEMENT_OF.get(self.op, Movement.DENSE if self.has_rows else Movement.NONE)

    @property
    def origin(self) -> Place | None:
        """For a broadcast, where it comes from."""
        return self["origin"] if self.op == "broadcast" else None

    def but(self, **changes: Any) -> "Node":
        return replace(self, **{"uses": 1, **changes})


@dataclass
class Flow:
    """A layer's three functions as one graph."""

    outputs: dict[Any, Node]
    effects: list[Node]  # They change a module's buffers, so they run in this order even if nothing uses them.
    is_square: bool  # Sources and targets are the same nodes, with the same data.
    has_pairs: bool = True  # Whether work may move to the (node, edge type) pairs, which a trace cannot count.
    has_graph: bool = True  # Without one, the "edges" are any rows, and all work is on them.
    target: Target = Target()
    verdicts: list[Verdict] = field(default_factory=list)

    def nodes(self) -> list[Node]:
        """What the outputs and effects need, operands first. So dead code is never part of a flow."""
        return in_order([*self.effects, *self.outputs.values()])

    def count_uses(self) -> list[Node]:
        nodes = self.nodes()
        for node in nodes:
            node.uses = 0
        for used in (*self.effects, *self.outputs.values(), *(arg for node in nodes for arg in node.args)):
            used.uses += 1
        return nodes


def rewrite(flow: Flow, rule: Callable[[Node], Node | None], from_outputs: bool = False) -> bool:
    """Replaces each node by what `rule` makes of it, if anything, and says whether any was.

    Operands come first. `from_outputs` is for rules that must see a pattern before its parts are replaced.
    """
    nodes = flow.count_uses()
    old, replaced = set(nodes), dict[Node, Node]()

    def latest(node: Node) -> Node:
        while node in replaced:
            node = replaced[node]
        return node

    for node in reversed(nodes) if from_outputs else nodes:
        node.args = tuple(map(latest, node.args))
        new = rule(node)
        if new is None or new is node:
            continue
        assert (new.shape, new.dtype, new.has_rows) == (node.shape, node.dtype, node.has_rows), (node, new)
        new.uses = node.uses + (new.uses if new in old else 0)
        replaced[node], fresh = new, [new]
        while fresh:
            if (part := fresh.pop()) not in old:
                old.add(part)
                part.line = part.line or node.line
                fresh += part.args
    for node in old:
        node.args = tuple(map(latest, node.args))
    flow.outputs = {key: latest(node) for key, node in flow.outputs.items()}
    flow.effects = [latest(node) for node in flow.effects]
    return bool(replaced)
