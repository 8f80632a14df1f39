"""The `linear` operator. It takes matrices with any strides, so both of its gradients are itself."""

from typing import Any

import torch
from torch import Tensor

from gcnrt.ops.primitive import Primitive, register, total, without_derivatives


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
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        x, weight, row_scale = ctx.saved_tensors
        wants_x, wants_weight, wants_bias, wants_scale = ctx.needs_input_grad[:4]
        grad_y = grad_y.contiguous()
        grad_x = grad_weight = grad_scale = None
        if wants_scale:
            wide = torch.promote_types(x.dtype, torch.float32)  # Terms rounded to 16 bits swamp a sum that cancels.
            unscaled = gemm(grad_y.to(wide), weight.t().to(wide), None, None, *ctx.options)
            grad_scale = (unscaled * x).sum(1).to(row_scale.dtype)
            grad_x = _scaled(unscaled, row_scale).to(x.dtype) if wants_x else None
        elif wants_x:
            grad_x = gemm(grad_y, weight.t(), None, row_scale, *ctx.options)
        if wants_weight:
            left, right = (
                (_scaled(grad_y, row_scale), x) if grad_y.shape[1] <= x.shape[1] else (grad_y, _scaled(x, row_scale))
            )
            grad_weight = gemm(left.t(), right.t(), None, None, *ctx.options)
        return grad_x, grad_weight, grad_y.sum(0) if wants_bias else None, grad_scale, None, None

    @staticmethod
    def tangent(ctx: Any, saved: Any, tangents: Any) -> Tensor | None:
        x, weight, row_scale = saved
        tangent_x, tangent_weight, tangent_bias, tangent_scale = tangents[:4]
        return total(
            gemm(tangent_x, weight, tangent_bias, row_scale, *ctx.options),
            gemm(x, tangent_weight, None, row_scale, *ctx.options),
            None if tangent_scale is None else gemm(x, weight, None, tangent_scale, *ctx.options),
        )

    @classmethod
    def batched(cls, call: Any, size: int, dims: tuple[Any, ...], *args: Any) -> tuple[Tensor, int]:
        x, weight, bias, row_scale, *options = args
        if dims[0] is None or any(dim is not None for dim in dims[1:4]):
            return super().batched(call, size, dims, *args)
        x = x.movedim(dims[0], 0)  # A batch of inputs is one taller GEMM.
        y = call(x.flatten(0, 1), weight, bias, None if row_scale is None else row_scale.repeat(size), *options)
        return y.unflatten(0, x.shape[:2]), 0


gemm = register(Linear)
# activation(x @ weight.T + bias + residual), for the compiler to call once it has taken the gradients.
finished_linear = without_derivatives(torch.ops.gcnrt.finished_linear.default, Linear.fake)
