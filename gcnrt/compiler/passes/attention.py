"""Recognises scores, their softmax and the weighted sum as one `attention`, which makes no tensor for the edges."""

import math
from dataclasses import dataclass

from gcnrt.compiler import build
from gcnrt.compiler.flow import Flow, Node, Place, Shape, rewrite
from gcnrt.compiler.passes.patterns import SOURCES, calls, either_way, factors, is_private, privately_unshaped, unshaped
from gcnrt.compiler.passes.typed import at_pairs


@dataclass
class _Score:
    """`query` and `key` are still on the edges."""

    kind: str
    query: Node
    key: Node
    vector: Node | None = None
    scale: float = 1.0
    slope: float = 0.2


def fuse_attention(flow: Flow) -> bool:
    return rewrite(flow, _rule)


def _rule(node: Node) -> Node | None:
    if node.op != "reduce" or node["how"] != "sum" or not is_private(node.args[0], "mul"):
        return None
    for weights, messages in either_way(node.args[0]):
        heads, (softmax, dropout) = weights.width, _softmax(weights)
        is_value = messages.origin in SOURCES and messages.shape == node.shape
        if softmax is None or not is_value or not _leads(weights.shape, node.shape):
            continue
        logits = unshaped(softmax.args[0])
        score = _additive(logits) or _gatv2(logits) or _dot(logits)
        if score is not None and node.width and score.key.width:
            return build.reshape(_attention(score, messages, heads, dropout), node.shape)
    return None


def _attention(score: _Score, value: Node, heads: int, dropout: float) -> Node:
    def by_head(x: Node, is_scalar: bool = False) -> Node:
        return build.reshape(x, (heads,) if is_scalar else (heads, x.width // heads))

    is_scalar, on_pairs = score.kind == "additive", Place.SOURCE_PAIR in (score.key.origin, value.origin)
    key, value = (at_pairs(x, Place.SOURCE_PAIR) if on_pairs else x.args[0] for x in (score.key, value))
    vector = () if score.vector is None else (by_head(score.vector),)
    args = by_head(score.query.args[0], is_scalar), by_head(key, is_scalar), by_head(value), *vector
    scoring = score.kind, score.scale, score.slope, dropout
    attrs = {"scoring": scoring, "pairs": on_pairs}
    if dropout:
        attrs["draw"] = object()  # Unlike any other, so that two draws are never merged.
    return Node("attention", args, Place.TARGET, args[2].shape, value.dtype, attrs)


def _leads(part: Shape, whole: Shape) -> bool:
    """Whether `part` is the first dimensions of `whole`, and then ones."""
    return any(part == whole[:count] + (1,) * (len(whole) - count) for count in range(len(whole) + 1))


def _softmax(weights: Node) -> tuple[Node | None, float]:
    """The softmax that only these weights use, and the share of them that is dropped."""
    node, dropout = privately_unshaped(weights), 0.0
    if node is not None and _may_draw_otherwise(node) and calls(node, "dropout") and node["call"].argument("p") < 1:
        dropout = node["call"].argument("p")
        node = privately_unshaped(node.args[0])
    return node if node is not None and node.op == "softmax" else None, dropout


def _may_draw_otherwise(node: Node) -> bool:
    """The kernels have their own masks. A draw in `message` must be torch's, but those in `reduce` go by bucket."""
    return node.op == "random" and node["function"] == "reduce"


def _ends(x: Node) -> tuple[Node, Node] | None:
    """x as target + source, both of its shape. With a third term, the kernels would add in an order of their own."""
    if x.op not in ("add", "sub") or any(arg.shape != x.shape or arg.origin is None for arg in x.args):
        return None
    left, right = x.args
    if x.op == "sub":
        right = build.broadcast(build.mul(right.args[0], build.number(-1, x.dtype)), right["origin"])
    orders = (left, right), (right, left)
    return next((ends for ends in orders if ends[0].origin is Place.TARGET and ends[1].origin in SOURCES), None)


def _rectified(x: Node) -> tuple[Node, float]:
    """x as a leaky_relu, which with the slope 1 anything is."""
    if calls(x, "relu", "leaky_relu"):
        return unshaped(x.args[0]), float(x["call"].argument("negative_slope") or 0)
    return x, 1.0


def _additive(logits: Node) -> _Score | None:
    x, slope = _rectified(logits)
    ends = _ends(x)
    return ends and _Score("additive", *ends, slope=slope)


def _summed_last(x: Node) -> Node | None:
    """The product that x sums over its last dimensions."""
    if x.op != "sum" or x.args[0].op != "mul":
        return None
    shape = x.args[0].shape
    return x.args[0] if math.prod(shape[: x["dims"][0]]) == x.width else None


def _gatv2(logits: Node) -> _Score | None:
    if logits.op == "linear" and len(logits.args) == 2 and logits.shape[-1] == 1:
        choices = [(logits.args[0], build.reshape(logits.args[1], logits.args[1].shape[1:]))]
    else:
        product = _summed_last(logits)
        choices = [] if product is None else [pair for pair in either_way(product) if pair[0].shape == product.shape]
    for hidden, vector in choices:
        x, slope = _rectified(unshaped(hidden))
        ends = _ends(x)
        if ends is not None and not vector.has_rows and vector.op != "number":
            return _Score("gatv2", *ends, build.expand(vector, hidden.shape), slope=slope)
    return None


def _dot(logits: Node) -> _Score | None:
    parts = _scales(logits)
    dots = [factor for factor in parts if _summed_last(unshaped(factor)) and factor.width == logits.width]
    product = _summed_last(unshaped(dots[0])) if len(dots) == 1 else None
    for query, key in () if product is None else either_way(product):
        query, key = _at_source_pairs(query, key)
        if query.origin is Place.TARGET and key.origin in SOURCES and key.shape == query.shape:
            scales = [factor for factor in parts if factor is not dots[0]]
            return _scaled(_Score("dot", query, key), scales, logits.width)
    return None


def _scales(x: Node) -> list[Node]:
    """Its factors, among which a number that divides counts as its reciprocal."""
    if x.op == "div" and x.args[1].op == "number" and x.args[1]["value"]:
        return [*_scales(x.args[0]), build.number(1 / x.args[1]["value"], x.dtype)]
    return [scale for factor in factors(x) for scale in ([x] if factor is x else _scales(factor))]


def _at_source_pairs(query: Node, key: Node) -> tuple[Node, Node]:
    """(q W) . k is q . (k W^T), and attention reads a relation's keys but not its queries."""
    if query.origin is not Place.TARGET_PAIR or key.origin is not Place.SOURCE or query.shape != key.shape:
        return query, key
    projection = query.args[0]
    if projection.op != "project_pairs":
        return query, key
    rows, matrices = projection.args
    *heads, inner, outer = range(len(matrices.shape))
    args = key.args[0], build.permute(matrices, (*heads, outer, inner))
    keys = projection.but(args=args, place=Place.SOURCE_PAIR, shape=rows.shape)
    return build.broadcast(rows, Place.TARGET), build.broadcast(keys, Place.SOURCE_PAIR)


def _scaled(score: _Score, scales: list[Node], heads: int) -> _Score | None:
    """Factors of the dot product go into the query or the key."""

    def times(end: Node, scale: Node, origin: Place) -> Node:
        return build.broadcast(build.mul(build.reshape(end, (heads, end.width // heads)), scale), origin)

    for scale in scales:
        if scale.op == "number":
            score.scale *= scale["value"]
        elif scale.width not in (1, heads):
            return None
        elif not scale.has_rows:
            score.query = times(score.query.args[0], build.reshape(scale, (scale.width, 1)), Place.TARGET)
        elif scale.origin is Place.EDGE_TYPE and score.key.origin is Place.SOURCE_PAIR:
            by_type = build.broadcast(
                build.reshape(scale.args[0], (scale.width, 1)), scale["origin"], Place.SOURCE_PAIR
            )
            score.key = times(score.key.args[0], by_type, Place.SOURCE_PAIR)
        else:
            return None
    return score
