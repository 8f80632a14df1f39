"""A graph times sparse features (SpGEMM), and its transpose sampled at the kept positions (SSpMM).

They are one operator, which is its own gradient.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gcnrt.graph import operator_args
from gcnrt.ops.primitive import Primitive, register, total, wide
from gcnrt.ops.sparse_features.selection import expand, sample
from gcnrt.ops.spmm import Sum, edge_dot


class Arguments(NamedTuple):
    """Those of torch.ops.gcnrt.maxk_aggregate, before the Choice."""

    edge_index: Any
    sources: int
    targets: int
    x: Any  # The kept values, or if transposed the targets' dense rows.
    indices: Any
    width: int
    edge_weight: Any
    loop_weight: Any
    bias: Any
    norm: str
    transposed: bool


_COUNT = len(Arguments._fields)
_SAVED = ("edge_index", "x", "indices", "edge_weight", "loop_weight")
_X, _WEIGHT, _LOOP, _BIAS = (Arguments._fields.index(name) for name in ("x", "edge_weight", "loop_weight", "bias"))
_NO_TENSORS: dict[str, Any] = dict.fromkeys((*_SAVED, "bias"))


def _restore(ctx: Any, saved: Any) -> Arguments:
    return ctx.arguments._replace(**dict(zip(_SAVED, saved, strict=True)))


class SparseAggregate(Primitive):
    operator = torch.ops.gcnrt.maxk_aggregate.default

    @staticmethod
    def fake(*args: Any) -> Tensor:
        given = Arguments(*args[:_COUNT])
        return given.x.new_empty(given.indices.shape if given.transposed else (given.targets, given.width))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        given = Arguments(*inputs[:_COUNT])
        ctx.arguments, ctx.choice = given._replace(**_NO_TENSORS), inputs[_COUNT:]
        needs_x = ctx.needs_input_grad[_WEIGHT] or ctx.needs_input_grad[_LOOP]
        ctx.save_for_backward(*[getattr(given, name) if needs_x or name != "x" else None for name in _SAVED])
        ctx.save_for_forward(*[getattr(given, name) for name in _SAVED])

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        given, wanted = _restore(ctx, ctx.saved_tensors), ctx.needs_input_grad
        grads: list[Tensor | None] = [None] * (_COUNT + len(ctx.choice))
        values, dense = (grad_y, given.x) if given.transposed else (given.x, grad_y)
        if wanted[_X]:
            grads[_X] = _operate(*given._replace(x=grad_y, transposed=not given.transposed), *ctx.choice)
        if wanted[_WEIGHT]:
            at_sources = expand(values, given.indices, given.width)
            grads[_WEIGHT] = edge_dot(given.edge_index, at_sources, dense, given.norm == "mean")
        if wanted[_LOOP]:
            grads[_LOOP] = (values * sample(dense, given.indices)).sum(1, dtype=wide(grad_y.dtype))
        if wanted[_BIAS]:
            grads[_BIAS] = grad_y.sum(0, dtype=wide(grad_y.dtype))
        return tuple(grads)

    @staticmethod
    def tangent(ctx: Any, saved: Any, tangents: Any) -> Tensor | None:
        given = _restore(ctx, saved)
        tangent_x, tangent_weight, tangent_loop, tangent_bias = (
            tangents[index] for index in (_X, _WEIGHT, _LOOP, _BIAS)
        )
        terms = [_operate(*given._replace(x=tangent_x, bias=tangent_bias), *ctx.choice)]
        if tangent_weight is not None:
            terms.append(_operate(*given._replace(edge_weight=tangent_weight, loop_weight=None), *ctx.choice))
        if tangent_loop is not None:
            loops = (tangent_loop.unsqueeze(1) * given.x).to(given.x.dtype)
            terms.append(
                sample(loops, given.indices) if given.transposed else expand(loops, given.indices, given.width)
            )
        return total(*terms)


_operate = register(SparseAggregate)


def spgemm(over: Sum, values: Tensor, indices: Tensor, width: int, bias: Tensor | None) -> Tensor:
    """[sources, k] values and indices to [targets, width], plus a [width] bias."""
    *edges, weight, loop_weight, norm = operator_args(over.graph, over.mean)
    return _operate(*edges, values, indices, width, weight, loop_weight, bias, norm, False, *over.choice)
