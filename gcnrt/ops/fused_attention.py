"""The `attention` operator and its gradient. Any further derivative is taken of attention_by_edges."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import below_autograd, is_batched
from gcnrt.modes import is_eager, is_transforming
from gcnrt.ops.attention_by_edges import Operands, Scoring, attend_by_edges, with_loops
from gcnrt.ops.edge_product import Edges
from gcnrt.ops.fused import gradients_of
from gcnrt.ops.primitive import bare_apply, wide

_forward, _backward = torch.ops.gcnrt.attention.default, torch.ops.gcnrt.attention_backward.default
_TENSORS = 1 + len(Operands._fields)  # The arguments are the edges, the Operands, the Scoring and the settings.


def fused_attention(edges: Edges, operands: Operands, scoring: Scoring) -> Tensor:
    call = _forward if not is_eager() else _eagerly if torch.is_grad_enabled() else _below_autograd
    return call(edges.edge_index, *operands, *scoring, *edges.settings)[0]


def _below_autograd(*args: Any) -> tuple[Tensor, Tensor]:
    with below_autograd():
        return _forward(*args)


def spelled_out(edge_index: Tensor, operands: Operands, scoring: Scoring, settings: tuple[Any, ...]) -> Tensor:
    """The same result, with the same edges dropped, in primitives that have every derivative."""
    counts = operands.value.shape[0], operands.query.shape[0]
    edge_index = with_loops(edge_index, *counts) if scoring.self_loops else edge_index
    return attend_by_edges(Edges(edge_index, *counts, settings), operands, scoring)[0]


def needs_spelling_out(gradient: Tensor) -> bool:
    """Whether this backward pass is itself differentiated or batched."""
    return torch.is_grad_enabled() or is_transforming() or is_batched(gradient)


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(output[1], *inputs[:_TENSORS])
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)
    ctx.constants = inputs[_TENSORS:]


def _differentiate(ctx: Any, gradient: Tensor | None, _: Any) -> tuple[Tensor | None, ...]:
    (statistics, edge_index, *tensors), wanted = ctx.saved_tensors, ctx.needs_input_grad[1:_TENSORS]
    gradients: list[Tensor | None] = [None] * len(tensors)
    if gradient is not None and needs_spelling_out(gradient):
        scoring, settings = Scoring(*ctx.constants[:-3]), ctx.constants[-3:]
        gradients = gradients_of(
            lambda *operands: spelled_out(edge_index, Operands(*operands), scoring, settings), tensors, wanted, gradient
        )
    elif gradient is not None:
        found = iter(_backward(gradient, statistics, wanted[3:6], edge_index, *tensors, *ctx.constants))
        gradients = [next(found) if index < 3 or is_wanted else None for index, is_wanted in enumerate(wanted)]
    return None, *gradients, *[None] * len(ctx.constants)


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *args: Any) -> tuple[Tensor, Tensor]:
        output = _below_autograd(*args)
        _keep(ctx, args, output)
        return output

    backward = staticmethod(_differentiate)


def _fake_forward(edge_index: Tensor, query: Tensor, key: Tensor, value: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    rows = query.shape[0], value.shape[1]
    return value.new_empty(*rows, value.shape[2]), value.new_empty(*rows, 2, dtype=wide(value.dtype))


def _fake_backward(gradient: Tensor, statistics: Tensor, wanted: list[bool], _: Tensor, *args: Any) -> list[Tensor]:
    dtype = args[2].dtype
    operands = [*args[:3], *(each for each, is_wanted in zip(args[3:6], wanted, strict=True) if is_wanted)]
    return [each.new_empty(each.shape, dtype=wide(dtype) if each.dim() == 2 else dtype) for each in operands]


_eagerly = bare_apply(Attention)
torch.library.register_autograd(_forward, _differentiate, setup_context=_keep)
FAKES: dict[Any, Callable[..., Any]] = {_forward: _fake_forward, _backward: _fake_backward}
