"""Finds reductions that take the primitives several passes, and a generated kernel one."""

import itertools

from gcnrt.compiler import build
from gcnrt.compiler.flow import Flow, Node, Place, rewrite
from gcnrt.compiler.passes.patterns import calls, factors, product_of, unshaped


def find_accumulations(flow: Flow) -> bool:
    def rule(node: Node) -> Node | None:
        is_sum = node.op == "reduce" and node["how"] == "sum" and node.width > 0
        return _softmax_sum(node) or _deviation(node) if is_sum else None

    return rewrite(flow, rule)


def _softmax_sum(node: Node) -> Node | None:
    """The sum of softmax(logits) * values, with the two as its operands."""
    parts = factors(node.args[0])
    for at, weights in enumerate(parts if len(parts) > 1 else ()):
        if unshaped(weights).op == "softmax":
            logits, values = (
                build.reshape(unshaped(weights).args[0], weights.shape),
                product_of(parts[:at] + parts[at + 1 :]),
            )
            if _is_in_heads(logits, node) and values.width == node.width and values.has_rows:
                return node.but(op="softmax_sum", args=(logits, values), attrs={})
    return None


def _is_in_heads(logits: Node, node: Node) -> bool:
    """Whether it is whole along the first of the node's dimensions and single along the others, or the reverse."""
    kinds = [own == 1 for own, size in zip(logits.shape, node.shape, strict=True) if size != 1]
    return len([*itertools.groupby(kinds)]) <= 2


def _squared(x: Node) -> Node | None:
    if calls(x, "square") or (calls(x, "pow") and x["call"].argument("exponent") == 2):
        return x.args[0]
    return x.args[0] if x.op == "mul" and x.args[0] is x.args[1] else None


def _less_of_targets(x: Node | None) -> tuple[Node, Node] | None:
    """(a, b), if x is a - b for a value b of the targets with a's shape."""
    if x is None or x.op != "sub" or x.args[1].origin is not Place.TARGET or x.args[0].shape != x.args[1].shape:
        return None
    return x.args[0], x.args[1].args[0]


def _deviation(node: Node) -> Node | None:
    """The sum of (x - mean(x))²."""
    if (parts := _less_of_targets(_squared(node.args[0]))) is None:
        return None
    x, mean = parts
    if mean.op != "reduce" or mean["how"] != "mean" or mean.args[0] is not x:
        return None
    if (shifted := _less_of_targets(x)) and _is_peak(shifted[1]):  # The kernel has a shift of its own.
        x = shifted[0]
    return node.but(op="deviation", args=(x,), attrs={})


def _is_peak(x: Node) -> bool:
    """See annotate/dimensions.py."""
    return calls(x, "nan_to_num") and x.args[0].op == "reduce" and calls(x.args[0].args[0], "detach")
