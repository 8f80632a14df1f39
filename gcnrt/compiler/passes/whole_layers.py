"""Recognises what the hand-written layers do in one autograd node, and calls the same code.

The operands of an `aggregate`, `aggregate_linear` or `aggregate_typed` are x, the weight of the last two, an [out, in]
matrix for the target's own row if it `has_root`, a bias if it `has_bias`, and last its `factors`: one number for each
source, edge or target.
"""

from gcnrt.compiler import build
from gcnrt.compiler.flow import Flow, Node, Place, rewrite
from gcnrt.compiler.passes.patterns import either_way, is_private, privately_unshaped, unshaped

_SUMS = ("sum", "mean")


def fuse_whole_layers(flow: Flow) -> bool:
    return (
        rewrite(flow, _node_factors)
        or rewrite(
            flow, lambda node: _with_linear(node) or _relational(node) or (_gat(node) if flow.is_square else None)
        )
        or rewrite(flow, _with_bias)
    )


def _is_plain_sum(node: Node, *ops: str) -> bool:
    return node.op in ops and node["how"] in _SUMS and not node["has_bias"] and node["pairs"] is None


def _given_number(x: Node) -> Node | None:
    """The input, of one number for each node, that x is."""
    x = unshaped(x)
    return x if x.op == "input" and x.width == 1 else None


def _node_factors(node: Node) -> Node | None:
    """Given factors at the ends, such as GCN's, become weights that are made once and kept with the graph."""
    if _is_plain_sum(node, "aggregate") and "source" not in node["factors"] and is_private(node.args[0], "mul"):
        for x, factor in either_way(node.args[0]):
            if x.shape == node.shape and x.has_rows and (given := _given_number(factor)):
                factors = (*node["factors"], "source")
                return node.but(args=(x, *node.args[1:], given), attrs=node.attrs | {"factors": factors})
    for y, factor in either_way(node) if node.op == "mul" else ():
        if _is_plain_sum(y, "aggregate") and y.uses == 1 and "target" not in y["factors"]:
            if y.shape == node.shape and (given := _given_number(factor)):
                return y.but(args=(*y.args, given), attrs=y.attrs | {"factors": (*y["factors"], "target")})
    return None


def _with_linear(node: Node) -> Node | None:
    """`aggregate_linear` keeps the order that was written."""
    if len(node.shape) != 1 or not _is_plain_sum(node, "aggregate") or not is_private(x := node.args[0], "linear"):
        return None
    return node.but(op="aggregate_linear", args=(*x.args, *node.args[1:])) if len(x.args) == 2 else None


def _relational(node: Node) -> Node | None:
    if node.op == "aggregate" and node["how"] in _SUMS and is_private(node.args[0], "project_pairs"):
        if node["pairs"] is Place.SOURCE_PAIR:
            args = (*node.args[0].args, *node.args[1:])
            return node.but(op="aggregate_typed", args=args, attrs=node.attrs | {"has_root": False})
    for y, own in either_way(node) if node.op == "add" and len(node.shape) == 1 else ():
        if is_private(y, "aggregate_typed") and not y["has_root"] and is_private(own, "linear"):
            if own.args[0] is y.args[0] and y.shape == own.shape:
                args = (*y.args[:2], *own.args[1:], *y.args[2:])
                return y.but(args=args, attrs=y.attrs | {"has_root": True, "has_bias": len(own.args) == 3})
    return None


def _with_bias(node: Node) -> Node | None:
    for viewed, bias in either_way(node) if node.op == "add" else ():
        y = privately_unshaped(viewed)
        if y is None or bias.has_rows or bias.op == "number" or not bias.width == viewed.width == node.width:
            continue
        if (y.op == "gat" and not y["has_bias"]) or (
            _is_plain_sum(y, "aggregate", "aggregate_linear") and y.shape[:1] == y.shape != ()
        ):
            at = {"aggregate": 1, "aggregate_linear": 2, "gat": 4}[y.op]
            args = (*y.args[:at], build.reshape(bias, (bias.width,)), *y.args[at:])
            return build.reshape(y.but(args=args, attrs=y.attrs | {"has_bias": True}), node.shape)
    return None


def _projection(score: Node, heads: int) -> tuple[Node, Node] | None:
    """(z, vector), if the score is the dot product of each head of z with a shared vector."""
    x = privately_unshaped(score)
    if x is not None and x.op == "linear" and len(x.args) == 2 and x.shape[-1] == 1:
        return x.args[0], build.expand(x.args[1], (heads, x.args[1].width))
    if x is None or x.op != "sum" or not is_private(product := x.args[0], "mul"):
        return None
    for z, vector in either_way(product) if x["dims"] == (len(product.shape) - 1,) else ():
        if z.shape == product.shape and z.has_rows and not vector.has_rows and vector.op != "number":
            return z, build.expand(vector, z.shape)
    return None


def _gat(node: Node) -> Node | None:
    if node.op != "attention" or node["scoring"][0] != "additive" or node["pairs"]:
        return None
    (query, key, value), heads = node.args, node.shape[0]
    z, of_targets, of_sources = unshaped(value), _projection(query, heads), _projection(key, heads)
    if z.op != "linear" or len(z.args) != 2 or len(z.shape) != 1 or of_targets is None or of_sources is None:
        return None
    readers = value, of_targets[0], of_sources[0]
    views = {z, *readers}
    if any(view is not z and view.args[:1] != (z,) or unshaped(view) is not z for view in views):
        return None
    if sum(view.uses for view in views) != len(views) - 1 + len(readers):  # Something else needs z.
        return None
    vectors = (build.reshape(vector, (1, *node.shape)) for _, vector in (of_sources, of_targets))
    layer = node.but(op="gat", args=(*z.args, *vectors), shape=z.shape, attrs=node.attrs | {"has_bias": False})
    return build.reshape(layer, node.shape)
