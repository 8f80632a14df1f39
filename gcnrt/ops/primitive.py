"""Gives a registered operator its fake tensor rule and derivatives, for torch.compile and torch.func alike."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gcnrt._native import C  # noqa: F401 (loading the extension defines the operators)


class Primitive(torch.autograd.Function):
    """A subclass names its `operator`, and defines `fake`, `setup_context`, `backward` and `jvp` over its arguments."""

    operator: Any
    fake: Callable[..., Tensor]

    @classmethod
    def batched(cls, call: Callable[..., Tensor], size: int, dims: tuple[int | None, ...], *args: Any) -> tuple[Tensor, int]:
        """The vmap rule: by default, one call for each member of the batch."""
        members = (
            [arg if dim is None else arg.select(dim, index) for arg, dim in zip(args, dims, strict=True)]
            for index in range(size)
        )
        return torch.stack([call(*member) for member in members]), 0


def register(rules: type[Primitive]) -> Callable[..., Tensor]:
    """The operator as a function that every mode of torch can differentiate.

    torch.func needs an autograd Function and torch.compile cannot trace one with a `jvp`, so both get the same rules.
    """
    operator = rules.operator

    def forward(*args: Any) -> Tensor:
        return operator(*args)

    def call(*args: Any) -> Tensor:
        return operator(*args) if torch.compiler.is_compiling() or torch._C._is_tracing() else rules.apply(*args)

    def vmap(info: Any, dims: tuple[int | None, ...], *args: Any) -> tuple[Tensor, int]:
        return rules.batched(call, info.batch_size, dims, *args)

    rules.forward = staticmethod(forward)  # type: ignore[method-assign]
    rules.vmap = staticmethod(vmap)  # type: ignore[method-assign]
    torch.library.register_fake(operator, rules.fake)
    torch.library.register_autograd(operator, rules.backward, setup_context=rules.setup_context)
    torch.library.register_vmap(operator, vmap)
    return call


def save(ctx: Any, *tensors: Tensor | None) -> None:
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


def total(*terms: Tensor | None) -> Tensor | None:
    """The sum of the terms that are not None."""
    present = [term for term in terms if term is not None]
    return sum(present[1:], present[0]) if present else None


def wide(dtype: torch.dtype) -> torch.dtype:
    """The type of sums and weights for features of this type."""
    return torch.float64 if dtype == torch.float64 else torch.float32
