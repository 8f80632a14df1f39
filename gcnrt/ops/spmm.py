"""`aggregate` and `edge_dot` (SpMM and SDDMM), each of which is the other's gradient."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gcnrt.choice import Choice
from gcnrt.graph import Graph, operator_args
from gcnrt.ops import ties
from gcnrt.ops.primitive import Bilinear, Primitive, register, total, wide


class Sum(NamedTuple):
    """A linear map from sources to targets, and how to run it. A mean needs an `explicit` graph."""

    graph: Graph
    mean: bool
    choice: Choice

    def differentiably(self, x: Tensor, bias: Tensor | None = None, transposed: bool = False) -> Tensor:
        *edges, weight, loop_weight, norm = operator_args(self.graph, self.mean)
        return aggregate(*edges, x, weight, loop_weight, bias, norm, "sum", transposed, *self.choice)


class Arguments(NamedTuple):
    """Those of torch.ops.gcnrt.aggregate, before the Choice."""

    edge_index: Any
    sources: int
    targets: int
    x: Any
    edge_weight: Any
    loop_weight: Any
    bias: Any
    norm: str
    reducer: str
    transposed: bool


_COUNT = len(Arguments._fields)
_X, _WEIGHT, _LOOP, _BIAS = (Arguments._fields.index(name) for name in ("x", "edge_weight", "loop_weight", "bias"))
_NO_TENSORS: dict[str, Any] = dict.fromkeys(("edge_index", "x", "edge_weight", "loop_weight", "bias"))


def _restore(ctx: Any, saved: Any) -> tuple[Arguments, Tensor]:
    edge_index, x, edge_weight, loop_weight, result = saved
    return ctx.arguments._replace(edge_index=edge_index, x=x, edge_weight=edge_weight, loop_weight=loop_weight), result


class Aggregate(Primitive):
    operator = torch.ops.gcnrt.aggregate.default

    @staticmethod
    def fake(*args: Any) -> Tensor:
        given = Arguments(*args[:_COUNT])
        return given.x.new_empty(given.sources if given.transposed else given.targets, given.x.shape[1])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        given = Arguments(*inputs[:_COUNT])
        ctx.arguments, ctx.choice = given._replace(**_NO_TENSORS), inputs[_COUNT:]
        is_sum = given.reducer == "sum"
        weights, result = (given.edge_weight, given.loop_weight), None if is_sum else output
        needs_x = not is_sum or ctx.needs_input_grad[_WEIGHT] or ctx.needs_input_grad[_LOOP]
        ctx.save_for_backward(given.edge_index, given.x if needs_x else None, *weights, result)
        ctx.save_for_forward(given.edge_index, given.x, *weights, result)

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        given, result = _restore(ctx, ctx.saved_tensors)
        wanted = ctx.needs_input_grad
        grads: list[Tensor | None] = [None] * (_COUNT + len(ctx.choice))
        if given.reducer != "sum":
            winners = ties.Winners(given.edge_index, given.x, result, given.edge_weight)
            grads[_X], grads[_WEIGHT] = winners.backward(grad_y, wanted[_X], wanted[_WEIGHT])
            return tuple(grads)
        if wanted[_X]:
            grads[_X] = aggregate(*given._replace(x=grad_y, transposed=not given.transposed), *ctx.choice)
        if wanted[_WEIGHT]:
            ends = (grad_y, given.x) if given.transposed else (given.x, grad_y)
            grads[_WEIGHT] = edge_dot(given.edge_index, *ends, given.norm == "mean")
        if wanted[_LOOP]:
            grads[_LOOP] = (given.x * grad_y).sum(1, dtype=wide(grad_y.dtype))
        if wanted[_BIAS]:
            grads[_BIAS] = grad_y.sum(0, dtype=wide(grad_y.dtype))
        return tuple(grads)

    @staticmethod
    def tangent(ctx: Any, saved: Any, tangents: Any) -> Tensor | None:
        given, result = _restore(ctx, saved)
        tangent_x, tangent_weight, tangent_loop, tangent_bias = tangents[_X : _BIAS + 1]
        if given.reducer != "sum":
            return ties.Winners(given.edge_index, given.x, result, given.edge_weight).jvp(tangent_x, tangent_weight)
        return total(
            aggregate(*given._replace(x=tangent_x, bias=tangent_bias), *ctx.choice),
            None
            if tangent_weight is None
            else aggregate(*given._replace(edge_weight=tangent_weight, loop_weight=None), *ctx.choice),
            None if tangent_loop is None else (tangent_loop.unsqueeze(1) * given.x).to(given.x.dtype),
        )

    @classmethod
    def batched(
        cls, call: Callable[..., Tensor], size: int, dims: tuple[int | None, ...], *args: Any
    ) -> tuple[Tensor, int]:
        """A batch of features on one graph is one wider matrix."""
        given, dim = Arguments(*args[:_COUNT]), dims[_X]
        if dim is None or sum(each is not None for each in dims) > 1:
            return super().batched(call, size, dims, *args)
        x = given.x.movedim(dim, 1)
        bias = None if given.bias is None else given.bias.repeat(size)
        return call(*given._replace(x=x.flatten(1), bias=bias), *args[_COUNT:]).unflatten(1, x.shape[1:]), 1


class EdgeDot(Bilinear):
    operator, factors = torch.ops.gcnrt.edge_dot.default, (1, 2)

    @staticmethod
    def fake(edge_index: Tensor, at_sources: Tensor, at_targets: Tensor, mean: bool) -> Tensor:
        return at_sources.new_empty(edge_index.shape[1], dtype=wide(at_sources.dtype))

    @staticmethod
    def gradient(is_sources: bool, grad_y: Tensor, *args: Any) -> Tensor:
        edge_index, at_sources, at_targets, mean = args
        edges, x = (edge_index, at_sources.shape[0], at_targets.shape[0]), at_targets if is_sources else at_sources
        return aggregate(*edges, x, grad_y, None, None, "mean" if mean else "none", "sum", is_sources, *Choice())


aggregate = register(Aggregate)
edge_dot = register(EdgeDot)
