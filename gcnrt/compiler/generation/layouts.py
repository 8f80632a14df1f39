"""A kernel sees each row as [heads, width], or with 1 for either. Which nodes it can compute, and in what view."""

import math

import torch

from gcnrt.compiler.flow import Node, Place
from gcnrt.compiler.generation.pointwise import has_rule
from gcnrt.compiler.passes.patterns import calls
from gcnrt.ops.primitive import FLOATS
from gcnrt.ops.programs.terms import MOST_SUMMED_COLUMNS

View = tuple[int, int]
ARITHMETIC = ("add", "sub", "mul", "div")
RESHAPES = ("reshape", "expand")


def is_computable(node: Node) -> bool:
    """Whether it is work on edges that a kernel can do in some layout."""
    if node.place is not Place.EDGE or not all(
        x.width and x.dtype in (*FLOATS, torch.bool) for x in (node, *node.args)
    ):
        return False
    if node.op == "pointwise":
        return has_rule(node)
    if node.op == "cast":
        return node.dtype != torch.bool
    if node.op in ARITHMETIC or "is_narrow" in node.attrs:
        return True
    return node.dtype == node.args[0].dtype and 1 < summed_columns(node) <= MOST_SUMMED_COLUMNS if node.args else False


def summed_columns(node: Node) -> int:
    """How many of its operand's last elements a sum, a norm or a layer normalisation takes together, or else 0."""
    shape = node.args[0].shape
    if node.op == "rowwise" and calls(node, "layer_norm"):
        return math.prod(node["call"].argument("normalized_shape"))
    if node.op == "rowwise" and calls(node, "linalg_vector_norm") and node["call"].argument("ord") == 2:
        given = node["call"].argument("dim")
        dims = [dim - 1 for dim in ([given] if isinstance(given, int) else given)]
    elif node.op == "sum":
        dims = node["dims"]
    else:
        return 0
    count = math.prod(shape[dim] for dim in dims)
    return count if count == math.prod(shape[min(dims) :]) else 0


def operand_views(node: Node, view: View, layout: View) -> list[View] | None:
    """None if the node cannot be computed in this view."""
    if node.op in ("sum", "rowwise"):
        whole = node.args[0].width // layout[1], layout[1]
        if summed_columns(node) != layout[1] or whole[0] != view[0]:
            return None
        return [whole, *[(1, layout[1])] * (len(node.args) - 1)]
    if node.op == "linear":  # Its first two operands are read column by column.
        return [(1, 1), *[view] * (len(node.args) - 1)]
    views = [view if node.op == "reshape" else _broadcast_view(arg, node, view) for arg in node.args]
    return None if None in views else views  # type: ignore[return-value]


def _splits(arg: Node, node: Node) -> list[tuple[View, View]]:
    """The views of a node, with those of an operand, in which the operand is whole or single along each side."""
    own, found = (1,) * (len(node.shape) - len(arg.shape)) + arg.shape, []
    for at in range(len(own) + 1):
        view, part = ((math.prod(shape[:at]), math.prod(shape[at:])) for shape in (node.shape, own))
        if part[0] in (1, view[0]) and part[1] in (1, view[1]):
            found.append((view, part))
    return found


def _broadcast_view(arg: Node, node: Node, view: View) -> View | None:
    if arg.width in (1, node.width):
        return view if arg.width == node.width else (1, 1)
    return next((part for whole, part in _splits(arg, node) if whole == view), None)


def layouts_for(node: Node) -> list[View]:
    """Those that it cannot do without."""
    if node.op in ("sum", "rowwise"):
        return [(node.args[0].width // summed_columns(node), summed_columns(node))]
    if node.op == "linear":
        return []
    partial = [arg for arg in node.args if arg.width not in (1, node.width)]
    return [view for arg in partial for view, _ in _splits(arg, node)]


def views_in(layout: View, width: int) -> list[View]:
    heads, columns = layout
    return [view for view in dict.fromkeys([layout, (heads, 1), (1, columns), (1, 1)]) if math.prod(view) == width]
