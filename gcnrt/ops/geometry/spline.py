"""SplineConv's B-spline basis, and the weighting of features by it."""

from typing import Any

import torch
from torch import Tensor

from gcnrt.ops.primitive import Primitive, register, save, total, wide, without_derivatives
from gcnrt.ops.typed import typed_linear


def _fake_basis(pseudo: Tensor, degree: int, dtype: torch.dtype) -> Tensor:
    return pseudo.new_empty(pseudo.shape[0], (degree + 1) ** int(pseudo.shape[1]), dtype=dtype)


class SplineValues(Primitive):
    """The basis, differentiated along `axes`. So its own derivatives are the same operator with one more axis."""

    operator = torch.ops.gcnrt.spline_values.default

    @staticmethod
    def fake(pseudo: Tensor, kernel_size: Tensor, is_open_spline: Tensor, degree: int, axes: list[int]) -> Tensor:
        return _fake_basis(pseudo, degree, pseudo.dtype)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        save(ctx, *inputs[:3])
        ctx.degree, ctx.axes = inputs[3:]

    @staticmethod
    def slopes(ctx: Any, saved: Any) -> list[Tensor]:
        return [_spline_values(*saved, ctx.degree, [*ctx.axes, axis]) for axis in range(saved[0].shape[1])]

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        slopes = SplineValues.slopes(ctx, ctx.saved_tensors)
        return torch.stack([(grad_y * slope).sum(1) for slope in slopes], 1), None, None, None, None

    @staticmethod
    def tangent(ctx: Any, saved: Any, tangents: Any) -> Tensor | None:
        return total(
            *[slope * tangents[0][:, axis, None] for axis, slope in enumerate(SplineValues.slopes(ctx, saved))]
        )

    @classmethod
    def batched(cls, call: Any, size: int, dims: tuple[Any, ...], *args: Any) -> tuple[Tensor, int]:
        return super().batched(call, size, (*dims[:4], None), *args)  # `axes` has a None for each axis.


_spline_values = register(SplineValues)
_spline_indices = without_derivatives(
    torch.ops.gcnrt.spline_indices.default, lambda pseudo, _, __, degree: _fake_basis(pseudo, degree, torch.int64)
)


def spline_basis(pseudo: Tensor, kernel_size: Tensor, is_open_spline: Tensor, degree: int = 1) -> tuple[Tensor, Tensor]:
    """(basis, weight_index): the (degree + 1) ** D B-splines that are not zero at each of [E, D] pseudo-coordinates.

    Args:
        pseudo: from 0 to 1.
        kernel_size, is_open_spline: [D].
        degree: 1, 2 or 3.

    Raises:
        ValueError: for a NaN, and for a coordinate so negative that it has no weight.
    """
    if not isinstance(pseudo, Tensor):
        raise TypeError(f"pseudo (edge_attr) is a {type(pseudo).__name__}, but must be a tensor")
    pseudo = pseudo.unsqueeze(1) if pseudo.dim() == 1 else pseudo
    indices = _spline_indices(pseudo.detach(), kernel_size, is_open_spline, degree)
    return _spline_values(pseudo, kernel_size, is_open_spline, degree, []), indices


def spline_weighting(x: Tensor, weight: Tensor, basis: Tensor, weight_index: Tensor) -> Tensor:
    """y[e] = the sum over s of basis[e, s] * x[e] @ weight[weight_index[e, s]], for [E, in] and [K, in, out]."""
    if basis.dim() != 2 or basis.shape != weight_index.shape or basis.shape[0] != x.shape[0] or basis.shape[1] == 0:
        raise ValueError(
            f"basis has shape {list(basis.shape)} and weight_index {list(weight_index.shape)}, but both need a row "
            f"for each of the {x.shape[0]} rows of x"
        )
    y: Any = 0
    for share, index in zip(basis.unbind(1), weight_index.unbind(1), strict=True):
        term = typed_linear(x, weight, index)
        y = y + share.unsqueeze(1).to(wide(term.dtype)) * term
    return y.to(term.dtype)
