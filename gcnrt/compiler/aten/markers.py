"""The three ways in which rows move along an index. Each stands in a graph for all of its spellings.

Those that become part of no edge program run as they are written here.
"""

import math

import torch
from torch import Tensor

from gcnrt.compiler.aten.effects import pure
from gcnrt.ops.pooling import pool


def from_start(index: Tensor, count: int) -> Tensor:
    """`x[index]` counts a negative id from the end."""
    return torch.where(index < 0, index + count, index)


@pure
def gather_rows(x: Tensor, index: Tensor, count: int, dim: int, wraps: bool) -> Tensor:
    """x has `count` rows along `dim`. With `wraps`, ids may be negative."""
    return x.index_select(dim, from_start(index, count) if wraps else index)


@pure
def reduce_rows(x: Tensor, index: Tensor, count: int, dim: int, wraps: bool, how: str) -> Tensor:
    """The "sum", "mean", "max" or "min" of the rows that share an id, as PyG's `scatter` gives it."""
    index, rows = from_start(index, count) if wraps else index, x.movedim(dim, 0)
    if x.dim() == 1 and how == "sum":  # Not worth grouping the ids.
        return x.new_zeros(count).index_add(0, index, x)
    matrix = rows.reshape(rows.shape[0], math.prod(rows.shape[1:]))
    y = -pool(-matrix, index, count, "max") if how == "min" else pool(matrix, index, count, how)
    return y.reshape(count, *rows.shape[1:]).movedim(0, dim).contiguous()


@pure
def softmax_rows(x: Tensor, index: Tensor, count: int, dim: int, wraps: bool) -> Tensor:
    """Over the rows that share an id."""
    along = from_start(index, count) if wraps else index, count, dim, False
    powers = (x - gather_rows(reduce_rows(x.detach(), *along, "max"), *along)).exp()
    return powers / gather_rows(reduce_rows(powers, *along, "sum"), *along)


MARKERS = (gather_rows, reduce_rows, softmax_rows)
