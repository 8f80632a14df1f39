"""The eager path of a typed sum with constant edge weights: one autograd node, and one call into C++ each way."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.ops.fused import is_last_derivative
from gcnrt.ops.primitive import bare_apply


def mix(mixture: Tensor | None, bases: Tensor) -> Tensor:
    """[relations, B] @ [B, in, out]. With no mixture, the bases are the weight."""
    return bases if mixture is None else (mixture @ bases.flatten(1)).unflatten(1, bases.shape[1:])


class TypedSum(torch.autograd.Function):
    """The typed sum of x, plus x @ root and a bias. `gradients` serves a backward pass that is differentiated."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        bases: Tensor,
        mixture: Tensor | None,
        root: Tensor | None,
        bias: Tensor | None,
        transposes_root: bool,
        plan: C.TypedPlan,
        gradients: Callable[..., tuple[Tensor, Tensor]],
    ) -> Tensor:
        y, mixed, sums = plan.forward(x, bases, mixture, root, bias, transposes_root)
        ctx.save_for_backward(x, bases, mixture, root, mixed, sums)
        ctx.call = transposes_root, plan, gradients
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        (transposes_root, plan, gradients), saved, wanted = ctx.call, ctx.saved_tensors, ctx.needs_input_grad[:5]
        if is_last_derivative(gradient):
            return *plan.backward(gradient, *saved, transposes_root, wanted), None, None, None
        x, bases, mixture, root = saved[:4]
        of_x, of_bases = gradients(x, mix(mixture, bases), gradient)
        of_mixture = of_root = None
        if mixture is not None:
            rows = of_bases.reshape(mixture.shape[0], bases.shape[1] * bases.shape[2])
            of_mixture, of_bases = rows @ bases.flatten(1).t(), (mixture.t() @ rows).view(bases.shape)
        if root is not None and transposes_root:
            of_x, of_root = of_x + gradient @ root, gradient.t() @ x
        elif root is not None:
            of_x, of_root = of_x + gradient @ root.t(), x.t() @ gradient
        return of_x, of_bases, of_mixture, of_root, gradient.sum(0) if wanted[4] else None, None, None, None


typed_sum = bare_apply(TypedSum)
