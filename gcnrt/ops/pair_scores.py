"""Dot products of pairs of rows, for link prediction."""

from typing import Any

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.choice import Choice
from gcnrt.graph import inputs
from gcnrt.graph.cache import BUDGET, may_cache
from gcnrt.graph.identity import IdentityCache, queue_stamps
from gcnrt.modes import is_eager
from gcnrt.ops import sparse_product
from gcnrt.ops.fused import is_last_derivative
from gcnrt.ops.primitive import PLAIN_TENSORS, bare_apply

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
        scores = _score(a, None if b is a else b, plain, checked, sides)
    else:
        scores = sparse_product.edge_dot(plain, a, b, False)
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


class Score(torch.autograd.Function):
    """The eager path. `b` is None where it is `a`."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor | None, pairs: Tensor, checked: C.Pairs, sides: list[int]) -> Tensor:
        ctx.save_for_backward(a, b)
        ctx.pairs = pairs, checked
        return C.score_pairs(checked, a, a if b is None else b, sides)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        (a, b), (pairs, checked), wanted = ctx.saved_tensors, ctx.pairs, ctx.needs_input_grad
        is_last = is_last_derivative(gradient)

        def of(side: int, others: Tensor) -> Tensor:
            if is_last:
                return C.sum_partners(checked, side, others, gradient)
            if side == _BOTH:
                return of(_FIRST, others) + of(_SECOND, others)
            edges = pairs, a.shape[0], (a if b is None else b).shape[0]
            return sparse_product.aggregate(
                *edges, others, gradient, None, None, "none", "sum", side == _FIRST, *Choice()
            )

        if b is None:
            return of(_BOTH, a), None, None, None, None
        return of(_FIRST, b) if wanted[0] else None, of(_SECOND, a) if wanted[1] else None, None, None, None


_score = bare_apply(Score)
