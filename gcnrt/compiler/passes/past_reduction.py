"""Moves work from before a reduction to after it, where there is a row for each target and not for each edge.

A target without edges still gets exactly zero.
"""

from gcnrt.compiler import build
from gcnrt.compiler.flow import Flow, Node, Place, rewrite
from gcnrt.compiler.passes.patterns import calls, factors, may_overflow, product_of

_OPPOSITE = {"max": "min", "min": "max"}


def move_past_reductions(flow: Flow) -> bool:
    return rewrite(flow, lambda node: _rule(node) if node.op == "reduce" else None)


def _is_constant(x: Node) -> bool:
    """Whether it is the same for all of a target's edges."""
    return not x.has_rows or x.origin in (Place.TARGET, Place.SHARED)


def _at_targets(x: Node) -> Node:
    return x.args[0] if x.has_rows else x


def _of_constant(x: Node, how: str) -> Node:
    """A constant's sum is the degree times it."""
    own, rank = x.args[0], len(x.shape)
    if not own.has_rows:
        own = build.broadcast(build.with_rank(own, rank), Place.SHARED, Place.TARGET)
    return build.masked(build.mul(build.degree(x.dtype, rank), own) if how == "sum" else own)


def _rule(node: Node) -> Node | None:
    (x,), how = node.args, node["how"]
    if _is_constant(x):  # PyG's gradient of an extreme of zero depends on how many edges tie.
        return None if node["ties"] == "pyg" else _of_constant(x, how)
    if x.op in ("reshape", "expand", "permute"):
        return x.but(args=(build.reduce(x.args[0], **node.attrs),), place=Place.TARGET)
    if x.op == "cat" and (x.uses == 1 or any(part.origin for part in x.args)):
        return build.cat([build.reduce(part, **node.attrs) for part in x.args], x["dim"])
    if x.uses > 1:
        return None
    if how in _OPPOSITE:
        return _extreme(node, x)
    return None if may_overflow(x) else _scaled(x, how)


def _scaled(x: Node, how: str) -> Node | None:
    """The sum of c x is c times the sum of x."""
    if x.op == "div" and _is_constant(x.args[1]):
        return build.masked(build.arithmetic("div", build.reduce(x.args[0], how), _at_targets(x.args[1])))
    parts = factors(x)
    varying = [factor for factor in parts if not _is_constant(factor)]
    if not 0 < len(varying) < len(parts):
        return None
    constant = product_of(_at_targets(factor) for factor in parts if _is_constant(factor))
    return build.masked(build.mul(build.reduce(product_of(varying), how), constant))


def _extreme(node: Node, x: Node) -> Node | None:
    """What keeps the order of a target's messages can wait until one is picked."""
    how, ties = node["how"], node["ties"]
    if x.op == "pointwise" and len(x.args) == 1 and _is_rising(x):
        ties = "share" if ties == "pyg" and calls(x, "sigmoid") else ties  # It makes a zero something else.
        return build.masked(x.but(args=(build.reduce(x.args[0], how, ties),), place=Place.TARGET))
    # Rounding keeps the order, so a shift loses nothing by waiting. But PyG's ties depend on where zero is.
    if x.op not in ("add", "sub") or ties == "pyg" or sum(map(_is_constant, x.args)) != 1:
        return None
    how = _OPPOSITE[how] if x.op == "sub" and _is_constant(x.args[0]) else how
    args = (_at_targets(arg) if _is_constant(arg) else build.reduce(arg, how, ties) for arg in x.args)
    return build.masked(build.arithmetic(x.op, *args))


def _is_rising(x: Node) -> bool:
    """Where these are flat their gradient is zero, so the ties that they make do not matter."""
    if calls(x, "leaky_relu"):
        return x["call"].argument("negative_slope") >= 0
    return calls(x, "relu", "tanh", "sigmoid") and x.dtype == x.args[0].dtype
