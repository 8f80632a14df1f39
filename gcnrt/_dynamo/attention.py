"""torch's fused attention kernels, for [batch, heads, rows, width] operands and an added mask."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

aten = torch.ops.aten
ALIGNMENT = 8  # Of each row of an operand, in elements.
_ROWS_OF_STATISTICS = 32  # CUDA's kernels keep a multiple of so many.


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None) -> tuple[Tensor, Tensor]:
    """(the result, the logarithm of each softmax's denominator)"""
    *operands, mask = _aligned(query, key, value, mask)
    if not query.is_cuda:
        return aten._scaled_dot_product_flash_attention_for_cpu(*operands, attn_mask=mask, scale=scale)
    result, sums, *_ = aten._scaled_dot_product_efficient_attention(*operands, mask, True, scale=scale)
    return result, sums[:, :, : query.shape[2]]


def attend_backward(gradient: Tensor, given: Sequence[Tensor], result: Tensor, sums: Tensor, scale: Any) -> Any:
    """The gradients of the query, the key and the value. `given` are those three and the mask."""
    *operands, mask = _aligned(*given)
    if not gradient.is_cuda:
        return aten._scaled_dot_product_flash_attention_for_cpu_backward(
            gradient, *operands, result, sums, 0.0, False, attn_mask=mask, scale=scale
        )
    sums, seed = pad(sums, (0, -sums.shape[2] % _ROWS_OF_STATISTICS), value=math.inf), torch.empty((), dtype=torch.long)
    return aten._scaled_dot_product_efficient_attention_backward(
        gradient, *operands, mask, result, sums, seed, seed, 0.0, [True, True, True, False], scale=scale
    )[:3]


def _aligned(*given: Tensor) -> list[Tensor]:
    def aligned(x: Tensor) -> Tensor:
        if x.stride(3) == 1 and not any(each % ALIGNMENT for each in (x.storage_offset(), *x.stride()[:3])):
            return x
        wider = x.new_zeros(*x.shape[:3], x.shape[3] + -x.shape[3] % ALIGNMENT)
        return wider[..., : x.shape[3]].copy_(x)

    query, key, value, mask = map(aligned, given)
    return [query, key, value, mask.expand(*query.shape[:3], key.shape[2])]
