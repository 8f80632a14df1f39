"""Broadcast reordering: f(broadcast(x)) becomes broadcast(f(x)), so dense work is done once for each node or type."""

from gcnrt.compiler import build
from gcnrt.compiler.flow import Flow, Movement, Node, Place, rewrite


def reorder_broadcasts(flow: Flow) -> bool:
    """Only dense operations move. One that is random or mixes rows is pinned."""
    return rewrite(flow, _rule)


def _rule(node: Node) -> Node | None:
    if node.movement is not Movement.DENSE:
        return None
    origin, *others = {arg.origin for arg in node.args if arg.has_rows}
    if origin is None or others:
        return None
    if origin is Place.SHARED and (node.op in ("rowwise", "matvec") or (node.op == "pointwise" and node.args[1:])):
        return None  # Their arguments count on a row dimension.
    args = tuple(arg.args[0] if arg.has_rows else arg for arg in node.args)
    moved = node.but(args=args, place=next((arg.place for arg in args if arg.has_rows), Place.SHARED))
    return build.broadcast(moved, origin, node.place)
