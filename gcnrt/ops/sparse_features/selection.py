"""Between dense rows and their kept entries. `expand` and `sample` are each other's gradient."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gcnrt.ops.primitive import Primitive, register, save

MOST_WIDTH = 1 << 16


def index_type(width: int) -> torch.dtype:
    """uint16 only where int16 will not do, because torch has few operations for it."""
    return torch.uint8 if width <= 256 else torch.int16 if width <= MOST_WIDTH // 2 else torch.uint16


def _as_more_rows(call: Callable[..., Any], size: int, dims: tuple[int | None, ...], *args: Any) -> Any:
    """The vmap rule of an operator that treats each row alone."""
    batches = [
        arg if not isinstance(arg, Tensor) else arg.expand(size, *arg.shape) if dim is None else arg.movedim(dim, 0)
        for arg, dim in zip(args, dims, strict=True)
    ]
    leading = batches[0].shape[:2]
    result = call(*[each.flatten(0, 1) if isinstance(each, Tensor) else each for each in batches])
    if isinstance(result, Tensor):
        return result.unflatten(0, leading), 0
    return tuple(each.unflatten(0, leading) for each in result), (0, 0)


class Select(Primitive):
    operator = torch.ops.gcnrt.maxk.default
    batched = staticmethod(_as_more_rows)

    @staticmethod
    def fake(x: Tensor, k: int) -> Any:
        return x.new_empty(x.shape[0], k), x.new_empty(x.shape[0], k, dtype=index_type(x.shape[1]))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        ctx.width = inputs[0].shape[1]
        ctx.mark_non_differentiable(output[1])
        ctx.set_materialize_grads(False)  # Or the indices would get a gradient of zeros.
        save(ctx, output[1])

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor | None, _: None) -> tuple[Tensor | None, None]:  # type: ignore[override]
        return None if grad_y is None else expand(grad_y, ctx.saved_tensors[0], ctx.width), None

    @staticmethod
    def tangent(ctx: Any, saved: Any, tangents: Any) -> Any:
        return sample(tangents[0], saved[0]), None


class Expand(Primitive):
    operator = torch.ops.gcnrt.maxk_expand.default
    batched = staticmethod(_as_more_rows)

    @staticmethod
    def fake(values: Tensor, indices: Tensor, width: int) -> Tensor:
        return values.new_empty(values.shape[0], width)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.width = inputs[2]
        save(ctx, inputs[1])

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        return sample(grad_y, ctx.saved_tensors[0]), None, None

    @staticmethod
    def tangent(ctx: Any, saved: Any, tangents: Any) -> Tensor:
        return expand(tangents[0], saved[0], ctx.width)


class Sample(Primitive):
    operator = torch.ops.gcnrt.maxk_sample.default
    batched = staticmethod(_as_more_rows)

    @staticmethod
    def fake(dense: Tensor, indices: Tensor) -> Tensor:
        return dense.new_empty(indices.shape)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.width = inputs[0].shape[1]
        save(ctx, inputs[1])

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        return expand(grad_y, ctx.saved_tensors[0], ctx.width), None

    @staticmethod
    def tangent(ctx: Any, saved: Any, tangents: Any) -> Tensor:
        return sample(tangents[0], saved[0])


select: Callable[[Tensor, int], Any] = register(Select)
expand = register(Expand)
sample = register(Sample)
