"""The values that the functions are given, as broadcasts of the layer's inputs."""

from typing import Any, NamedTuple

from torch import Tensor

from gcnrt.compiler import build
from gcnrt.compiler.flow import Node, Place

PLACES = {"sources": Place.SOURCE, "targets": Place.TARGET, "edges": Place.EDGE}


class Entry(NamedTuple):
    """What an `enter` stands for."""

    kind: str
    of: str  # "sources", "targets" or "edges".
    key: Any


def entered(entry: Entry, origin: Node | None, fake: Tensor, function: str) -> tuple[Node, bool]:
    """The node, and whether the interpreter would pass the caller's own tensor and not a copy."""
    if origin is not None:
        return build.masked(origin) if entry.kind == "reduced" else origin, False
    shape, attrs = tuple(map(int, fake.shape[1:])), {"of": entry.of, "key": entry.key}
    place = PLACES[entry.of]
    if entry.kind == "type data":
        types = Place.EDGE_TYPE if place is Place.EDGE else Place.NODE_TYPE
        node = build.broadcast(Node("input", (), types, shape, fake.dtype, attrs), types, place)
    else:
        node = Node("input" if entry.kind == "data" else "ids", (), place, shape, fake.dtype, attrs)
    if function == "message" and place is not Place.EDGE:
        return build.broadcast(node, place), False
    return node, node.op == "input" and function != "reduce"
