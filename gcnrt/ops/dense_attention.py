"""torch's fused attention as an operator whose sizes are those of its operands, so that a replay can pad it."""

from typing import Any

import torch
from torch import Tensor

from gcnrt._dynamo.attention import attend, attend_backward


@torch.library.custom_op("gcnrt_compiler::dense_attention", mutates_args=())
def dense_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None
) -> tuple[Tensor, Tensor]:
    """Of [batch, rows, heads, width] operands. `mask` is added to the scores, which are [batch, heads, rows, keys]."""
    result, sums = attend(_swapped(query), _swapped(key), _swapped(value), mask, scale)
    return _swapped(result).contiguous(), sums.contiguous()


@torch.library.custom_op("gcnrt_compiler::dense_attention_backward", mutates_args=())
def _gradients(
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    result: Tensor,
    sums: Tensor,
    scale: float | None,
) -> list[Tensor]:
    given = *map(_swapped, (query, key, value)), mask
    found = attend_backward(_swapped(gradient.contiguous()), given, _swapped(result.contiguous()), sums, scale)
    return [_swapped(each).contiguous() for each in found]


def _swapped(x: Tensor) -> Tensor:
    return x.transpose(1, 2)


@dense_attention.register_fake
def _fake(query: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    dtype = torch.promote_types(query.dtype, torch.float32)
    return query.new_empty(query.shape), query.new_empty(_swapped(query).shape[:3], dtype=dtype)


@_gradients.register_fake
def _fake_gradients(gradient: Tensor, *given: Any) -> list[Tensor]:
    return [each.new_empty(each.shape) for each in given[:3]]


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *given, ctx.scale = inputs
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(*given, *output)


def _differentiate(ctx: Any, gradient: Tensor, _: Any) -> tuple[Tensor | None, ...]:
    return *_gradients(gradient, *ctx.saved_tensors, ctx.scale), None, None


dense_attention.register_autograd(_differentiate, setup_context=_keep)
