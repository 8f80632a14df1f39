"""A flow as plain rows, which outlive the passes and hold no tensor."""

import functools
from dataclasses import dataclass

from gcnrt.compiler.errors import Line
from gcnrt.compiler.flow import VIEWS, Flow, Movement, Node, Place

_DATA = {"sources": "ndata", "targets": "ndata", "edges": "edata"}


@dataclass(frozen=True)
class Row:
    name: str
    operation: str
    operands: tuple[str, ...]
    place: Place
    movement: Movement
    shape: str
    edge_bytes: int
    node_bytes: int
    line: Line | None
    results: tuple[str, ...]  # The keys under which it is returned.


@dataclass(frozen=True)
class Listing:
    rows: list[Row]

    @functools.cached_property
    def edge_bytes(self) -> int:
        """Written for each edge in the forward pass."""
        return sum(row.edge_bytes for row in self.rows)

    @functools.cached_property
    def node_bytes(self) -> int:
        """The same for each node."""
        return sum(row.node_bytes for row in self.rows)

    @property
    def primitives(self) -> list[str]:
        moving = (Movement.FUSED, Movement.REDUCE, Movement.NORMALIZE)
        return list(dict.fromkeys(row.operation.partition(" ")[0] for row in self.rows if row.movement in moving))


def listing_of(flow: Flow) -> Listing:
    nodes = [node for node in flow.nodes() if node.op != "number"]
    names = {node: f"%{at}" for at, node in enumerate(nodes)}
    return Listing(
        [
            Row(
                names[node],
                _operation(node),
                tuple(names[arg] if arg in names else f"{arg['value']:g}" for arg in node.args),
                node.place,
                node.movement,
                _shape(node),
                _bytes_at(node, Place.EDGE),
                _bytes_at(node, Place.SOURCE, Place.TARGET, Place.NODE),
                node.line,
                tuple(repr(key) for key, output in flow.outputs.items() if output is node),
            )
            for node in nodes
        ]
    )


def _operation(node: Node) -> str:
    if "call" in node.attrs:
        return node["call"].name
    if node.op == "input":
        return f"{_DATA[node['of']]}[{node['key']!r}]"
    if node.op == "edge_map":
        operation = f"{node['op']} of {' and '.join(node['places'])}"
        return f"edge_op {operation}" if node["reduce"] is None else f"aggregate {node['reduce']} of {operation}"
    if node.op == "edge_program":
        how = node["program"].results[node["item"]].how.removeprefix("pyg_")
        return "edge_program" if how == "edge" else f"edge_program {how}"
    if node.op == "broadcast":
        return f"broadcast from {node['origin'].value}"
    if node.op == "attention":
        return f"attention {node['scoring'][0]}"
    name = "edge_softmax" if node.op == "softmax" else node.op
    return f"{name} {node['how']}" if "how" in node.attrs else name


def _shape(node: Node) -> str:
    dtype = str(node.dtype).removeprefix("torch.")
    if not node.has_rows and node.attrs.get("mixes_rows"):
        return dtype  # Its traced shape may hold made-up counts.
    return f"{dtype}[{', '.join(['*'] * node.has_rows + [str(size) for size in node.shape])}]"


def _bytes_at(node: Node, *places: Place) -> int:
    is_free = node.op in (*VIEWS, "input", "types") or node.origin is Place.SHARED
    return 0 if is_free or node.place not in places else node.width * node.dtype.itemsize
