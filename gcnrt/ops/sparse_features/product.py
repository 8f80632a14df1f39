"""A graph times sparse features (SpGEMM), and its transpose sampled at the kept positions (SSpMM).

They are one operator, which is its own gradient.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.choice import native_choice
from gcnrt.graph import native_graph, operator_args
from gcnrt.ops.direct import Sum
from gcnrt.ops.fused import is_last_derivative
from gcnrt.ops.neighbours import is_direct
from gcnrt.ops.primitive import Primitive, bare_apply, register, total, wide
from gcnrt.ops.sparse_features.selection import expand, sample
from gcnrt.ops.sparse_product import edge_dot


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
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        given, wanted = _restore(ctx, ctx.saved_tensors), ctx.needs_input_grad
        gradients: list[Tensor | None] = [None] * (_COUNT + len(ctx.choice))
        values, dense = (gradient, given.x) if given.transposed else (given.x, gradient)
        if wanted[_X]:
            gradients[_X] = _operate(*given._replace(x=gradient, transposed=not given.transposed), *ctx.choice)
        if wanted[_WEIGHT]:
            at_sources = expand(values, given.indices, given.width)
            gradients[_WEIGHT] = edge_dot(given.edge_index, at_sources, dense, given.norm == "mean")
        if wanted[_LOOP]:
            gradients[_LOOP] = (values * sample(dense, given.indices)).sum(1, dtype=wide(gradient.dtype))
        if wanted[_BIAS]:
            gradients[_BIAS] = gradient.sum(0, dtype=wide(gradient.dtype))
        return tuple(gradients)

    @staticmethod
    def tangent(ctx: Any, saved: Any, tangents: Any) -> Tensor | None:
        given = _restore(ctx, saved)
        of_x, of_weight, of_loop, of_bias = (tangents[index] for index in (_X, _WEIGHT, _LOOP, _BIAS))
        terms = [_operate(*given._replace(x=of_x, bias=of_bias), *ctx.choice)]
        if of_weight is not None:
            terms.append(_operate(*given._replace(edge_weight=of_weight, loop_weight=None), *ctx.choice))
        if of_loop is not None:
            loops = (of_loop.unsqueeze(1) * given.x).to(given.x.dtype)
            terms.append(
                sample(loops, given.indices) if given.transposed else expand(loops, given.indices, given.width)
            )
        return total(*terms)


_operate = register(SparseAggregate)


def _differentiably(
    product: Sum, x: Tensor, indices: Tensor, width: int, bias: Tensor | None, transposed: bool
) -> Tensor:
    *edges, weight, loop_weight, norm = operator_args(product.graph, product.mean)
    return _operate(*edges, x, indices, width, weight, loop_weight, bias, norm, transposed, *product.choice)


class DirectSparseAggregate(torch.autograd.Function):
    """The eager path for constant weights, which keeps what is made from them."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, bias: Tensor | None, indices: Tensor, width: int, product: Sum) -> Tensor:
        ctx.product = product
        ctx.save_for_backward(indices)
        native = native_graph(product.graph, product.mean)
        return C.spgemm(native, values, indices, width, bias, native_choice(product.choice), None)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        (graph, mean, choice), (indices,) = ctx.product, ctx.saved_tensors
        of_values = None
        if ctx.needs_input_grad[0] and is_last_derivative(gradient):
            of_values = C.sspmm(native_graph(graph, mean), gradient, indices, native_choice(choice), None)
        elif ctx.needs_input_grad[0]:
            of_values = _differentiably(ctx.product, gradient, indices, gradient.shape[1], None, True)
        return of_values, gradient.sum(0) if ctx.needs_input_grad[1] else None, None, None, None


_directly = bare_apply(DirectSparseAggregate)


def multiply(product: Sum, values: Tensor, indices: Tensor, width: int, bias: Tensor | None) -> Tensor:
    """[sources, k] values and indices to [targets, width], plus a [width] bias."""
    if is_direct(product.graph, values):
        return _directly(values, bias, indices, width, product)
    return _differentiably(product, values, indices, width, bias, False)
