"""Sums that gather 8-bit or 16-bit rows, as `options(precision=...)` asks. Gradients pass through the rounding."""

from typing import Any

import torch
from torch import Tensor

from gcnrt import mx
from gcnrt._compat import is_batched
from gcnrt._native import C
from gcnrt.choice import current, native_choice
from gcnrt.graph import edge_list, is_live, native_graph, operator_args
from gcnrt.modes import is_eager, is_transforming
from gcnrt.mx.formats import ROW_MAJOR, SPANS, WIDE_TYPES
from gcnrt.ops import spmm
from gcnrt.ops.dense import project
from gcnrt.ops.primitive import as_type
from gcnrt.ops.spmm import Sum

LEAST_WIDTH = 16  # Of fewer columns, the codes and the scale take as many sectors as the row that they replace.

ELEMENTS = {"int8": "int8", "fp8": "e4m3"}

Rows = Tensor | mx.Quantized  # The tensor is bfloat16.


def applies(x: Tensor, width: int) -> bool:
    """Whether the options ask for low precision in a sum over `width` columns of x's type."""
    precision = current.precision
    if precision is None or width < LEAST_WIDTH or x.dtype not in WIDE_TYPES or x.layout != torch.strided:
        return False
    return (precision != "bf16" or x.dtype == torch.float32) and not is_transforming()


def aggregate(x: Tensor, weight: Tensor | None, bias: Tensor | None, over: Sum) -> Tensor:
    """The sum of the rows of x, or of x @ weight.T, in the current precision."""
    return _apply(x, weight, bias, over, current.precision, False)


def aggregate_quantized(x: mx.Quantized, over: Sum) -> Tensor:
    """The float32 sum of rows that are quantised already."""
    if x.scaling not in ROW_MAJOR:
        raise ValueError(f"x has {x.scaling!r} scaling, but rows are gathered with one of {', '.join(ROW_MAJOR)}")
    if _learns_weights(over):
        return over.differentiably(x.dequantize())
    scales, rows_per_scale = x.scales.float(), SPANS[x.scaling][0]
    if rows_per_scale is None:
        x = mx.Quantized(x.data, scales.expand(x.shape[0], 1), "row")
    elif rows_per_scale > 1:
        x = mx.Quantized(x.data, scales.repeat_interleave(rows_per_scale, 0)[: x.shape[0]], "group128")
    else:
        x = mx.Quantized(x.data, scales, x.scaling)
    return _gather(x, None, over, False)


def _weights(over: Sum) -> tuple[Tensor | None, Tensor | None]:
    args = operator_args(over.graph)
    return args.edge_weight, args.loop_weight


def _learns_weights(over: Sum) -> bool:
    weights = _weights(over)
    return torch.is_grad_enabled() and any(each is not None and each.requires_grad for each in weights)


def _apply(x: Tensor, weight: Tensor | None, bias: Tensor | None, over: Sum, *how: Any) -> Tensor:
    if weight is not None and _learns_weights(over):  # Their gradient needs the wide rows.
        x, weight = project(x, weight), None
    return LowPrecisionSum.apply(x, weight, bias, *_weights(over), over, *how)


def _rows(x: Tensor, weight: Tensor | None, precision: str) -> Rows:
    if precision == "bf16":
        return x.bfloat16() if weight is None else project(x.bfloat16(), weight.bfloat16())
    element = ELEMENTS[precision]
    rows = mx.quantize(x, element)
    return rows if weight is None else mx.matmul(rows, mx.quantize(weight, element).t(), out_element=element)


def _gather(rows: Rows, bias: Tensor | None, over: Sum, transposed: bool) -> Tensor:
    graph, mean, choice = over
    parts = (rows, None, "row") if isinstance(rows, Tensor) else (rows.data, rows.scales, rows.scaling)
    if is_eager():
        return C.aggregate_narrow(native_graph(graph, mean), parts, bias, transposed, native_choice(choice))
    *edges, weight, loop_weight, norm = operator_args(graph, mean)
    return torch.ops.gcnrt.aggregate_narrow.default(
        *edges, *parts, weight, loop_weight, bias, norm, transposed, *choice
    )


@torch.library.register_fake("gcnrt::aggregate_narrow")
def _fake_gather(edge_index: Tensor, sources: int, targets: int, data: Tensor, *rest: Any) -> Tensor:
    _scales, _scaling, _edge_weight, _loop_weight, _bias, _norm, transposed, *_choice = rest
    return data.new_empty(sources if transposed else targets, data.shape[1], dtype=torch.float32)


class LowPrecisionSum(torch.autograd.Function):
    """The backward pass gathers low-precision rows too. The GEMMs for the weight's gradient and x's stay wide."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        edge_weight: Tensor | None,
        loop_weight: Tensor | None,
        over: Sum,
        precision: str,
        transposed: bool,
    ) -> Tensor:
        ctx.call = over, precision, transposed
        needs_x = any(each is not None and each.requires_grad for each in (weight, edge_weight, loop_weight))
        # The edges' weights are saved so that autograd notices a write to them, if they are the caller's own.
        live = (edge_weight, loop_weight) if is_live(over.graph) else ()
        ctx.save_for_backward(x if needs_x else None, weight, *live)
        return as_type(_gather(_rows(x, weight, precision), bias, over, transposed), x.dtype)

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        (x, weight, *_), (over, precision, transposed) = ctx.saved_tensors, ctx.call
        wants_x, wants_weight, wants_bias, wants_edges, wants_loops = ctx.needs_input_grad[:5]
        grad_x = grad_weight = grad_edges = grad_loops = None
        if wants_x or wants_weight:
            if is_eager() and is_batched(grad_y):
                grad_rows = over.differentiably(grad_y, transposed=not transposed)
            elif torch.is_grad_enabled():
                grad_rows = _apply(grad_y, None, None, over, precision, not transposed)
            else:
                grad_rows = as_type(_gather(_rows(grad_y, None, precision), None, over, not transposed), grad_y.dtype)
            if wants_x:
                grad_x = grad_rows if weight is None else project(grad_rows, weight.t())
            if wants_weight:
                grad_weight = project(grad_rows.t(), x.t())
        if wants_edges:
            ends = (grad_y, x) if transposed else (x, grad_y)
            grad_edges = spmm.edge_dot(edge_list(over.graph), *ends, over.mean)
        if wants_loops:
            grad_loops = (x * grad_y).sum(1, dtype=torch.float32)
        return grad_x, grad_weight, grad_y.sum(0) if wants_bias else None, grad_edges, grad_loops, None, None, None
