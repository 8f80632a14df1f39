"""The one autograd node of every fused op: a call into C++ each way, and a decomposition for every other mode."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import backward_pass_id, function_mode_count, is_batched
from gcnrt.choice import options
from gcnrt.modes import is_eager, is_transforming
from gcnrt.ops.primitive import bare_apply

Tensors = Sequence[Any]  # Each is a tensor or None.


class Parts:
    """Cuts a result into parts of so many rows, and tells an op before it which of them the loss has used."""

    def __init__(self, rows: Sequence[int]) -> None:
        self.rows = rows
        self._used: dict[int, list[bool]] = {}  # By backward pass, since threads may run several at once.

    def of(self, y: Tensor) -> Sequence[Tensor]:
        """They are no views, and may be written in place. So no op may have saved y."""
        parts = y.unsafe_split_with_sizes(self.rows)
        if (node := parts[0].grad_fn) is not None:
            node.register_prehook(self._note)
        return parts

    def _note(self, grads: Tensors) -> None:
        self._used[backward_pass_id()] = [grad is not None for grad in grads]

    def used(self) -> list[bool]:
        return self._used.pop(backward_pass_id())


class FusedOp:
    """A call's constants. `fused(op, *inputs)` runs it in eager code, and `op.decomposed(*inputs)` elsewhere."""

    __slots__ = ()

    parts: Parts | None = None  # If set, the result reaches the loss through these alone.

    def forward(self, *inputs: Any) -> tuple[Tensor, Tensors]:
        """(the result, what to save). That begins with the inputs, each None if the backward pass does without it."""
        raise NotImplementedError

    def backward(self, grad_y: Tensor, saved: Tensors, wanted: Sequence[bool]) -> Tensors:
        """The gradient of each input that is wanted. For an op with `parts`, the others must be None."""
        raise NotImplementedError

    def decomposed(self, *inputs: Any) -> Tensor:
        """The same result in primitives, which have every derivative."""
        raise NotImplementedError

    def restored(self, grad_y: Tensor, saved: Tensors) -> Tensors:
        """The arguments with which `decomposed` repeats a call. They begin with its inputs, or with stand-ins."""
        return saved

    def decomposed_backward(self, grad_y: Tensor, saved: Tensors, wanted: Sequence[bool]) -> Tensors:
        """`backward` in primitives."""
        return gradients_of(self.decomposed, self.restored(grad_y, saved), wanted, grad_y)

    def serves(self, used: Sequence[bool]) -> Sequence[bool]:
        """Whether each input serves a part that the loss has used. Optimisers leave one that gets no gradient alone."""
        raise NotImplementedError


class Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, op: FusedOp, *inputs: Any) -> Tensor:
        if function_mode_count():  # `capture` learns of an operand only from a call that torch sees.
            _ = [each.dim() for each in inputs if each is not None]
        y, saved = op.forward(*inputs)
        ctx.op = op
        ctx.save_for_backward(*saved)
        return y

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        op, wanted = ctx.op, ctx.needs_input_grad[1:]
        if op.parts is not None:
            serving = op.serves(op.parts.used())
            wanted = [wants and serves for wants, serves in zip(wanted, serving, strict=True)]
            if not any(wanted):
                return (None,) * (1 + len(wanted))
        saved = ctx.saved_tensors
        if is_last_derivative(grad_y):
            return None, *op.backward(grad_y, saved, wanted)
        if op.parts is not None:  # A second derivative would give zeros to the inputs that serve no used part.
            inputs = (x if serves or x is None else x.detach() for x, serves in zip(saved, serving, strict=False))
            saved = *inputs, *saved[len(wanted) :]
        return None, *op.decomposed_backward(grad_y, saved, wanted)


fused = bare_apply(Fused)


def stand_in(grad_y: Tensor, *shape: int) -> Tensor:
    """For an input that is only added to the result, and so was not saved."""
    return torch.zeros(shape, dtype=grad_y.dtype, device=grad_y.device, requires_grad=True)


def is_last_derivative(gradient: Tensor) -> bool:
    """Whether this backward pass is itself neither differentiated nor batched, and so may call the extension."""
    return is_eager() and not torch.is_grad_enabled() and not is_batched(gradient)


def is_differentiated(gradient: Tensor) -> bool:
    """Whether this backward pass is itself differentiated or batched. If it is only traced, an operator serves it."""
    return torch.is_grad_enabled() or is_transforming() or is_batched(gradient)


def gradients_of(
    function: Callable[..., Tensor], inputs: Tensors, wanted: Sequence[bool], grad_y: Tensor
) -> list[Tensor | None]:
    """Runs function(*inputs) again and goes back through it, to those of the first inputs that are `wanted`."""
    places = [index for index, is_wanted in enumerate(wanted) if is_wanted]

    def with_inputs(*tensors: Tensor) -> Tensor:
        given = dict(zip(places, tensors, strict=True))
        with options(precision="auto"):  # The block around a backward pass has no say in what the call was.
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
