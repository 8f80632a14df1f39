"""Finds the masks of edges that depend only on integers and booleans, such as labels, and so seldom change."""

from gcnrt.compiler.flow import Flow, Node, Place
from gcnrt.ordering import in_order

_PER_ROW = ("pointwise", "broadcast", "reshape", "number")
_PLAIN_PLACES = (Place.SOURCE, Place.TARGET, Place.NODE, Place.EDGE)


def invariant_masks(flow: Flow) -> list[Node]:
    """Those that other values read. A result is the caller's to change, so nothing is kept if one is such a value."""
    nodes, invariant = flow.nodes(), set[Node]()
    for node in nodes:
        if _is_discrete_input(node) or (node.op in _PER_ROW and _is_discrete(node) and invariant.issuperset(node.args)):
            invariant.add(node)
    if invariant.intersection(flow.outputs.values()):
        return []
    read = dict.fromkeys(arg for node in nodes if node not in invariant for arg in node.args if arg in invariant)
    return [node for node in read if node.place is Place.EDGE and node.dtype.itemsize == 1 and _is_own(node)]


def _is_own(node: Node) -> bool:
    """Whether it is more than a view of an input, which it would keep alive."""
    while node.op == "reshape":
        node = node.args[0]
    return node.op == "pointwise" and any(each.op == "input" for each in in_order([node]))


def _is_discrete(node: Node) -> bool:
    return not (node.dtype.is_floating_point or node.dtype.is_complex)


def _is_discrete_input(node: Node) -> bool:
    return node.op == "input" and _is_discrete(node) and node.width == 1 and node.place in _PLAIN_PLACES
