"""A matrix for each edge, as in NNConv, is never made: x (h W) becomes (x W) h, and x W leaves the edges.

Here h has `hidden` numbers for each edge, and W is [inputs, outputs, hidden].
"""

from typing import Any

import torch

from gcnrt.compiler import build
from gcnrt.compiler.calls import Call, Slot
from gcnrt.compiler.flow import Flow, Node, Place, rewrite
from gcnrt.compiler.passes.patterns import privately_unshaped
from gcnrt.ops.programs.terms import MOST_COLUMNS, MOST_SUMMED_COLUMNS

aten = torch.ops.aten


def contract_matrices(flow: Flow) -> bool:
    return flow.target.generates and rewrite(flow, lambda node: _rule(node, flow.target.degree))


def _rule(node: Node, degree: float) -> Node | None:
    if node.op != "matvec" or node.args[0].origin not in (Place.SOURCE, Place.TARGET) or len(node.shape) != 1:
        return None
    x, made = node.args[0], privately_unshaped(node.args[1])
    if made is None or made.op != "linear" or len(made.shape) != 1 or node.dtype.itemsize < 4:
        return None
    (h, weight, *bias), inputs, outputs = made.args, x.width, node.width
    if h.origin is not None or not 0 < h.width <= min(degree * inputs, MOST_SUMMED_COLUMNS):
        return None  # The nodes' matrices would take more memory than the edges'.
    if outputs * h.width > MOST_COLUMNS:
        return None

    x, scale = _without_infinity(x)

    def times(matrix: Node, columns: int) -> Node:
        return build.linear(x, build.permute(build.reshape(matrix, (inputs, columns)), (1, 0)))

    rows = build.reshape(times(weight, outputs * h.width), (outputs, h.width))
    y = build.total(build.mul(rows, build.reshape(h, (1, h.width))), [1])
    return build.mul(build.add(y, times(bias[0], outputs)) if bias else y, scale)


def _without_infinity(x: Node) -> tuple[Node, Node]:
    """A row with one infinity as its direction times infinity, since x W would hold infinities of both signs."""

    def call(operator: Any, dtype: torch.dtype, *args: Node | float) -> Node:
        nodes = tuple(each for each in args if isinstance(each, Node))
        slots = tuple(Slot(nodes.index(each)) if isinstance(each, Node) else each for each in args)
        return Node(
            "pointwise", nodes, x.place, max(each.shape for each in nodes), dtype, {"call": Call(operator, slots)}
        )

    is_infinite = call(aten.isinf.default, torch.bool, x)
    count = build.reshape(build.total(build.cast(is_infinite, x.dtype), [0]), (1,))
    has_one = call(aten.eq.Scalar, torch.bool, count, 1)
    scale = build.pointwise(
        aten.reciprocal.default, build.cast(call(aten.logical_not.default, torch.bool, has_one), x.dtype)
    )
    is_chosen = call(aten.logical_and.default, torch.bool, is_infinite, has_one)
    sign = build.pointwise(aten.sign.default, x)
    return call(aten.where.self, x.dtype, is_chosen, sign, build.arithmetic("div", x, scale)), scale
