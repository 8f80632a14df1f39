"""Dot products of pairs of rows, for link prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.graph import inputs
from gcnrt.graph.cache import BUDGET, may_cache
from gcnrt.graph.identity import IdentityCache, queue_stamps
from gcnrt.modes import is_eager
from gcnrt.ops import spmm
from gcnrt.ops.fused import FusedOp, Tensors, fused
from gcnrt.ops.primitive import PLAIN_TENSORS

_FIRST, _SECOND, _BOTH = range(3)  # As Pairs::Side in csrc/kernels/segments/segments.h.

_known: IdentityCache[C.Pairs] = IdentityCache(BUDGET)


def edge_dot(a: Tensor, b: Tensor, pairs: Tensor) -> Tensor:
    """`(a[pairs[0]] * b[pairs[1]]).sum(-1)`, without a pairs x width tensor in either direction.

    It needs no Graph, so the pairs may be new on every call. Results and gradients are repeatable.

    Args:
        a: [A, F] in float32, float64, float16 or bfloat16.
        b: [B, F]. It may be `a` itself, which saves a pass in the gradient.
        pairs: [2, P] int64 or int32, in any order: rows of `a`, then rows of `b`.

    Returns:
        [P] in the features' type, or in float32 under autocast on a GPU, as torch's sum is.

    Raises:
        IndexError: for an id out of range. Checking the pairs waits for the GPU once.

    Example:
        >>> logits = gcnrt.edge_dot(z, z, data.edge_label_index)
    """
    try:
        plain = inputs.as_edge_index(pairs)
    except ValueError as error:
        raise ValueError(str(error).replace("edge_index", "pairs")) from None
    _check(a, b, plain)
    dtype = torch.promote_types(a.dtype, b.dtype)
    if a.dtype != b.dtype:
        a, b = a.to(dtype), b.to(dtype)
    if is_eager() and type(a) in PLAIN_TENSORS and type(b) in PLAIN_TENSORS:
        rows, sides = (a.shape[0], b.shape[0]), _learned_sides(a, b)
        if may_cache(plain):
            checked = _known.get(plain, queue_stamps(plain), rows, lambda: C.pairs_of(plain, *rows))
        else:
            checked = C.pairs_of(plain, *rows)
        scores = fused(PairScores(plain, checked, sides), *((a,) if b is a else (a, b)))
    else:
        scores = spmm.edge_dot(plain, a, b, False)
    return scores if scores.dtype == dtype or (a.is_cuda and torch.is_autocast_enabled("cuda")) else scores.to(dtype)


def _learned_sides(a: Tensor, b: Tensor) -> list[int]:
    sides = {_BOTH: a} if b is a else {_FIRST: a, _SECOND: b}
    return [side for side, features in sides.items() if features.requires_grad and torch.is_grad_enabled()]


def _check(a: Any, b: Any, pairs: Tensor) -> None:
    for name, features in ("a", a), ("b", b):
        if not isinstance(features, Tensor):
            raise TypeError(f"{name} is a {type(features).__name__}, but must be a tensor: call edge_dot(a, b, pairs)")
        if features.dim() != 2:
            raise ValueError(f"{name} has shape {list(features.shape)}, but must have shape [rows, width]")
        if features.device != pairs.device:
            raise RuntimeError(f"{name} is on {features.device}, but pairs is on {pairs.device}; move one with .to()")
    if a.shape[1] != b.shape[1]:
        raise ValueError(f"a is {a.shape[1]} wide and b is {b.shape[1]}, but a dot product needs equal widths")


@dataclass(slots=True)
class PairScores(FusedOp):
    """Its inputs are a and b, or a alone if it is b."""

    pairs: Tensor
    checked: C.Pairs
    learned_sides: list[int]

    def forward(self, *inputs: Any) -> tuple[Tensor, Tensors]:
        return C.score_pairs(self.checked, inputs[0], inputs[-1], self.learned_sides), inputs

    def backward(self, grad_y: Tensor, saved: Tensors, wanted: Sequence[bool]) -> Tensors:
        sides = (_BOTH,) if len(saved) == 1 else (_FIRST, _SECOND)
        return [
            C.sum_partners(self.checked, side, partners, grad_y) if wants else None
            for side, partners, wants in zip(sides, saved[::-1], wanted, strict=True)
        ]

    def decomposed(self, *inputs: Any) -> Tensor:
        return spmm.edge_dot(self.pairs, inputs[0], inputs[-1], False)
