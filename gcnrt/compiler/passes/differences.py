"""(a - b) W becomes a W - b W at the nodes, in float64, which has the digits that the difference cancels."""

import torch

from gcnrt.compiler import build
from gcnrt.compiler.flow import Flow, Node, Place, rewrite
from gcnrt.compiler.passes.patterns import either_way, is_private

# A float64 row is twice the bytes, and a node's GEMM in float64 costs about this many edges' in float32.
FEWEST_EDGES_FOR_A_NODE = 4
_ENDS = {Place.SOURCE, Place.TARGET}


def widen_differences(flow: Flow) -> bool:
    target = flow.target
    if not (target.generates and target.has_fast_float64 and target.degree >= FEWEST_EDGES_FOR_A_NODE):
        return False
    return rewrite(flow, lambda node: _of_difference(node) or _with_end(node) if node.dtype == torch.float32 else None)


def _is_difference(x: Node) -> bool:
    return x.op == "sub" and {arg.origin for arg in x.args} == _ENDS and x.args[0].shape == x.args[1].shape


def _of_difference(node: Node) -> Node | None:
    if node.op != "linear" or not _is_difference(node.args[0]):
        return None
    x, weight, *bias = node.args
    weight = build.cast(weight, torch.float64)
    ends = (build.linear(build.cast(each, torch.float64), weight) for each in x.args)
    y = build.cast(build.arithmetic("sub", *ends), node.dtype)
    return build.add(y, *bias) if bias else y


def _with_end(node: Node) -> Node | None:
    """A term that belongs to one end joins that end's float64 rows, so that an edge loads one row from each."""
    for narrowed, term in either_way(node) if node.op == "add" else ():
        if not (is_private(narrowed, "cast") and is_private(x := narrowed.args[0], "sub") and _is_difference(x)):
            continue
        if x.dtype == torch.float64 and term.origin in _ENDS and term.shape == x.shape:
            (left, right), own = x.args, build.cast(term, x.dtype)
            if term.origin is left.origin:
                return build.cast(build.arithmetic("sub", build.add(left, own), right), node.dtype)
            return build.cast(build.arithmetic("sub", left, build.arithmetic("sub", right, own)), node.dtype)
    return None
