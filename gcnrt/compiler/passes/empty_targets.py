"""A target without messages reduces to zeros. This drops the mask that sees to it where they are zeros anyway.

The mask also stops that row's gradient, which may be infinite, so it stays after any work with weights.
"""

import functools
import math

from gcnrt.compiler.flow import VIEWS, Flow, Node, rewrite
from gcnrt.compiler.passes.patterns import calls, either_way

_ZERO_AT_ZERO = "abs detach elu gelu leaky_relu mish relu selu silu sin square tanh".split()


def drop_masks(flow: Flow) -> bool:
    @functools.cache
    def is_zero(node: Node) -> bool:
        if node.op in ("reduce", "reduce_integers", "attention", "masked"):
            return True
        if node.op in ("aggregate", "aggregate_linear", "aggregate_typed"):
            return not node["has_bias"] and not node.attrs.get("has_root")
        if node.op == "mul":
            return any(is_zero(x) and _is_plain_number(factor) for x, factor in either_way(node))
        if node.op == "div":
            return is_zero(node.args[0]) and _is_plain_number(node.args[1])
        if node.op in (*VIEWS, "cast", "sum", "cat", "add", "sub") or calls(node, *_ZERO_AT_ZERO):
            return all(map(is_zero, node.args))
        return False

    return rewrite(flow, lambda node: node.args[0] if node.op == "masked" and is_zero(node.args[0]) else None)


def _is_plain_number(node: Node) -> bool:
    return node.op == "number" and 0 < abs(node["value"]) < math.inf
