"""Broadcast fusion: a broadcast is read where it is used, and never written out for each edge."""

from gcnrt.compiler import build
from gcnrt.compiler.flow import Flow, Node, Place, rewrite
from gcnrt.compiler.passes.patterns import SOURCES, calls, factors, is_private, product_of

_ARITHMETIC = ("add", "sub", "mul", "div")
_SIDES = {Place.SOURCE: "source", Place.SOURCE_PAIR: "source", Place.TARGET: "target", Place.TARGET_PAIR: "target"}
_PAIRS = (Place.SOURCE_PAIR, Place.TARGET_PAIR)


def fuse_broadcasts(flow: Flow) -> bool:
    return rewrite(flow, _rule, from_outputs=True)


def _rule(node: Node) -> Node | None:
    if not node.dtype.is_floating_point:
        return None
    if node.op == "reduce":
        return _aggregate(node) or _reduced_map(node)
    if node.place is not Place.EDGE:
        return None
    if node.op == "sum" and is_private(product := node.args[0], "mul") and node["dims"] == (len(product.shape) - 1,):
        is_dot = all(arg.shape[-1:] == product.shape[-1:] for arg in product.args)
        return _edge_map(node, "dot", product.args) if is_dot and _is_fusable(product) else None
    op, operands = _operation(node)
    return _edge_map(node, op, operands) if op != "copy" and any(arg.origin in _SIDES for arg in operands) else None


def _is_fusable(node: Node) -> bool:
    return all(arg.has_rows for arg in node.args)


def _operation(x: Node) -> tuple[str, tuple[Node, ...]]:
    """The most of x that `edge_map` can do."""
    if calls(x, "relu") and is_private(x.args[0], "add") and _is_fusable(x.args[0]):
        return "add_relu", x.args[0].args
    return (x.op, x.args) if x.op in _ARITHMETIC and _is_fusable(x) else ("copy", (x,))


def _edge_map(node: Node, op: str, operands: tuple[Node, ...], reduce: str | None = None) -> Node:
    """The operands are read through one graph: the layer's, or that of one end's pairs."""
    pairs = next((arg.origin for arg in operands if arg.origin in _PAIRS), None)
    reachable = {Place.SOURCE, Place.TARGET}
    if pairs is Place.SOURCE_PAIR:
        reachable = {Place.SOURCE_PAIR, Place.TARGET}
    elif pairs is Place.TARGET_PAIR and reduce is None:
        reachable = {Place.SOURCE, Place.TARGET_PAIR}
    else:
        pairs = None
    args = tuple(arg.args[0] if arg.origin in reachable else arg for arg in operands)
    places = tuple(_SIDES[arg["origin"]] if arg.origin in reachable else "edge" for arg in operands)
    return node.but(op="edge_map", args=args, attrs={"op": op, "places": places, "reduce": reduce, "pairs": pairs})


def sparse_product(node: Node) -> tuple[Node, list[Node]] | None:
    """If a reduction is of rows of the sources, each times some numbers: the broadcast, and those."""
    parts = factors(node.args[0]) if node.args[0].uses == 1 else [node.args[0]]
    for at, x in enumerate(parts):
        weights = parts[:at] + parts[at + 1 :]
        if weights and node["how"] in ("max", "min") and node["ties"] != "pyg":
            break  # Telling ties from zeros needs the products themselves.
        if x.origin in SOURCES and x.shape == node.shape and all(w.width == 1 and w.has_rows for w in weights):
            return x, weights
    return None


def _aggregate(node: Node) -> Node | None:
    if (product := sparse_product(node)) is None:
        return None
    x, weights = product
    weight = [build.reshape(product_of(weights), ())] if weights else []
    pairs = x.origin if x.origin in _PAIRS else None
    attrs = node.attrs | {"pairs": pairs, "factors": ("edge",) * len(weight), "has_bias": False}
    return node.but(op="aggregate", args=(x.args[0], *weight), attrs=attrs)


def _reduced_map(node: Node) -> Node | None:
    (x,) = node.args
    if node["how"] in ("max", "min"):
        return None
    op, operands = _operation(x) if x.uses == 1 else ("copy", (x,))
    return _edge_map(node, op, operands, node["how"])
