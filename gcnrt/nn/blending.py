"""Weighted sums of two tensors, for the layers that keep a share of their first features."""

import torch
from torch import Tensor


def mix(x: Tensor, other: Tensor, share: float | Tensor) -> Tensor:
    """(1 - share) x + share other. Not by torch.lerp, whose difference turns an infinity into NaN."""
    return add_scaled(other * share, x, 1 - share)


def add_scaled(total: Tensor, x: Tensor, factor: float | Tensor) -> Tensor:
    if isinstance(factor, Tensor) or x.dtype != total.dtype or torch.compiler.is_compiling():
        return x * factor + total
    return torch.add(total, x, alpha=float(factor))
