"""The `linear` operator. It takes matrices with any strides, so both of its gradients are itself."""

from typing import Any

import torch
from torch import Tensor

from gcnrt.ops.primitive import Primitive, register, total


def _scaled(rows: Tensor, row_scale: Tensor | None) -> Tensor:
    return rows if row_scale is None else (rows * row_scale.unsqueeze(1)).to(rows.dtype)


class Linear(Primitive):
    operator = torch.ops.gcnrt.linear.default

    @staticmethod
    def fake(x: Tensor, weight: Tensor, *_: Any) -> Tensor:
        return x.new_empty(x.shape[0], weight.shape[0])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, weight, _, row_scale, *ctx.options = inputs
        wants_x, wants_weight, _, wants_scale = ctx.needs_input_grad[:4]
        ctx.save_for_backward(
            x if wants_weight or wants_scale else None, weight if wants_x or wants_scale else None, row_scale
        )
        ctx.save_for_forward(x, weight, row_scale)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        x, weight, row_scale = ctx.saved_tensors
        wants_x, wants_weight, wants_bias, wants_scale = ctx.needs_input_grad[:4]
        gradient = gradient.contiguous()
        of_x = of_weight = of_scale = None
        if wants_scale:
            wide = torch.promote_types(x.dtype, torch.float32)  # Terms rounded to 16 bits swamp a sum that cancels.
            unscaled = product(gradient.to(wide), weight.t().to(wide), None, None, *ctx.options)
            of_scale = (unscaled * x).sum(1).to(row_scale.dtype)
            of_x = _scaled(unscaled, row_scale).to(x.dtype) if wants_x else None
        elif wants_x:
            of_x = product(gradient, weight.t(), None, row_scale, *ctx.options)
        if wants_weight:
            left, right = (
                (_scaled(gradient, row_scale), x)
                if gradient.shape[1] <= x.shape[1]
                else (gradient, _scaled(x, row_scale))
            )
            of_weight = product(left.t(), right.t(), None, None, *ctx.options)
        return of_x, of_weight, gradient.sum(0) if wants_bias else None, of_scale, None, None

    @staticmethod
    def tangent(ctx: Any, saved: Any, tangents: Any) -> Tensor | None:
        x, weight, row_scale = saved
        of_x, of_weight, of_bias, of_scale = tangents[:4]
        return total(
            product(of_x, weight, of_bias, row_scale, *ctx.options),
            product(x, of_weight, None, row_scale, *ctx.options),
            None if of_scale is None else product(x, weight, None, of_scale, *ctx.options),
        )

    @classmethod
    def batched(cls, call: Any, size: int, dims: tuple[Any, ...], *args: Any) -> tuple[Tensor, int]:
        x, weight, bias, row_scale, *options = args
        if dims[0] is None or any(dim is not None for dim in dims[1:4]):
            return super().batched(call, size, dims, *args)
        x = x.movedim(dims[0], 0)  # A batch of inputs is one taller product.
        y = call(x.flatten(0, 1), weight, bias, None if row_scale is None else row_scale.repeat(size), *options)
        return y.unflatten(0, x.shape[:2]), 0


product = register(Linear)
