"""The one autograd node of every fused op: a call into C++ each way, and a decomposition for every other mode."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import is_batched
from gcnrt.modes import is_eager, is_transforming
from gcnrt.ops.primitive import bare_apply

Tensors = Sequence[Any]  # Each is a tensor or None.


class FusedOp:
    """A call's constants. `fused(op, *inputs)` runs it in eager code, and `op.decomposed(*inputs)` elsewhere."""

    __slots__ = ()

    def forward(self, *inputs: Any) -> tuple[Tensor, Tensors]:
        """(the result, what to save). That begins with the inputs, each None if the backward pass does without it."""
        raise NotImplementedError

    def backward(self, grad_y: Tensor, saved: Tensors, wanted: Sequence[bool]) -> Tensors:
        """The gradient of each input that is wanted."""
        raise NotImplementedError

    def decomposed(self, *inputs: Any) -> Tensor:
        """The same result in primitives, which have every derivative."""
        raise NotImplementedError

    def restored(self, grad_y: Tensor, saved: Tensors) -> Tensors:
        """The arguments with which `decomposed` repeats a call. They begin with its inputs, or with stand-ins."""
        return saved


class Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, op: FusedOp, *inputs: Any) -> Tensor:
        y, saved = op.forward(*inputs)
        ctx.op = op
        ctx.save_for_backward(*saved)
        return y

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        op, saved, wanted = ctx.op, ctx.saved_tensors, ctx.needs_input_grad[1:]
        if is_last_derivative(grad_y):
            return None, *op.backward(grad_y, saved, wanted)
        return None, *gradients_of(op.decomposed, op.restored(grad_y, saved), wanted, grad_y)


fused = bare_apply(Fused)


def is_last_derivative(gradient: Tensor) -> bool:
    """Whether this backward pass is itself neither differentiated nor batched, and so may call the extension."""
    return is_eager() and not torch.is_grad_enabled() and not is_batched(gradient)


def gradients_of(
    function: Callable[..., Tensor], inputs: Tensors, wanted: Sequence[bool], grad_y: Tensor
) -> list[Tensor | None]:
    """Runs function(*inputs) again and goes back through it, to those of the first inputs that are `wanted`."""
    places = [index for index, is_wanted in enumerate(wanted) if is_wanted]

    def with_inputs(*tensors: Tensor) -> Tensor:
        given = dict(zip(places, tensors, strict=True))
        return function(*[given.get(index, each) for index, each in enumerate(inputs)])

    if is_transforming():
        found = torch.func.vjp(with_inputs, *[inputs[index] for index in places])[1](grad_y)
    else:
        differentiable = torch.is_grad_enabled()
        with torch.enable_grad():
            aliases = [inputs[index].view_as(inputs[index]) for index in places]  # One tensor may be given twice.
            found = torch.autograd.grad(with_inputs(*aliases), aliases, grad_y, create_graph=differentiable)
    by_place = dict(zip(places, found, strict=True))
    return [by_place.get(index) for index in range(len(wanted))]
