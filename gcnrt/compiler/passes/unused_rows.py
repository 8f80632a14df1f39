"""Keeps the rows that no edge uses from harming the others.

The functions never see a node without edges, but work that moves to the nodes does. There it may meet a NaN or divide
by zero, and though the result is dropped, zero times NaN reaches the gradients. So before any such work, a `stand_in`
replaces those rows with one that is used. On a graph that has none, it costs nothing.
"""

import torch

from gcnrt.compiler.flow import VIEWS, Flow, Movement, Node, Place
from gcnrt.compiler.passes.patterns import calls

# The rows of a value that matter: those that edges use at this place, at either end for NODE, and all for None.
Side = Place | None

_ENDS = (Place.SOURCE, Place.TARGET, Place.NODE)
_END_NAMES = {"source": Place.SOURCE, "target": Place.TARGET}
_TYPES = (Place.NODE_TYPE, Place.EDGE_TYPE)
_SUMS = ("aggregate", "aggregate_linear", "aggregate_typed")
_COPIES = "chunk detach flip narrow select slice split split_with_sizes unbind".split()


def cover_unused_rows(flow: Flow) -> bool:
    sides, is_changed = _sides(flow), False
    for node in flow.nodes():
        for at, side in _at_risk(node, sides[node]).items():
            x = node.args[at]
            if side is not None and x.place in (*_ENDS, *_TYPES) and not _is_covered(x, side):
                stand_in = Node("stand_in", (x,), x.place, x.shape, x.dtype, {"side": side}, node.line)
                node.args, is_changed = (*node.args[:at], stand_in, *node.args[at + 1 :]), True
    return is_changed


def _sides(flow: Flow) -> dict[Node, Side]:
    sides: dict[Node, Side] = dict.fromkeys([*flow.effects, *flow.outputs.values()])
    for node in reversed(flow.nodes()):
        for at, arg in enumerate(node.args):
            side = arg.place if arg.place in _TYPES else _read_at(node, at, sides[node])
            others = sides.get(arg, side)
            sides[arg] = side if side is others else None if None in (side, others) else Place.NODE
    return sides


def _is_row_wise(node: Node) -> bool:
    is_draw = node.op == "random" and not node.attrs.get("mixes_rows")
    return node.movement is Movement.DENSE or node.op == "typed_linear" or is_draw


def _read_at(node: Node, at: int, own: Side) -> Side:
    """Which rows of an operand at the nodes bear on the node's `own`."""
    if _is_row_wise(node):
        return own
    if node.op in ("broadcast", "stand_in"):
        return node.origin or node["side"]
    if node.op == "edge_map":
        return Place(node["places"][at])
    if node.op == "edge_program":
        return _END_NAMES.get(node["program"].operands[at].place)
    if node.op == "project_pairs":
        return Place.SOURCE if node.place is Place.SOURCE_PAIR else Place.TARGET
    if node.op == "attention":
        return Place.SOURCE if at else Place.TARGET
    if node.op in _SUMS and at == 0:
        return (own and Place.NODE) if node.attrs.get("has_root") else Place.SOURCE
    return {"masked": Place.TARGET, "gat": Place.NODE}.get(node.op)


def _at_risk(node: Node, own: Side) -> dict[int, Side]:
    """The operands on all of whose rows the node, or its gradient, computes."""
    if node.op in ("aggregate_linear", "gat", "typed_linear") or node.attrs.get("has_root"):
        return {0: _read_at(node, 0, own)}
    if node.op == "edge_map" and node["op"] == "div":
        return {1: _read_at(node, 1, own)}
    return dict.fromkeys(range(len(node.args)), own) if _is_row_wise(node) and not _is_harmless(node) else {}


def _is_harmless(node: Node) -> bool:
    """Whether it takes any values, and its gradient does not read them."""
    is_by_number = node.op in ("mul", "div") and node.args[1].op == "number"
    is_test = node.op == "pointwise" and node.dtype == torch.bool
    return is_by_number or is_test or node.op in (*VIEWS, "cast", "add", "sub", "cat", "sum") or calls(node, *_COPIES)


def _is_covered(x: Node, side: Place) -> bool:
    """Whether each unused row is already a copy of the used one."""
    pending, seen = [x], set()
    while pending:
        node = pending.pop()
        if node in seen or not node.has_rows or (node.op == "stand_in" and node["side"] is side):
            continue
        if node.movement is not Movement.DENSE:
            return False
        seen.add(node)
        pending += node.args
    return True
