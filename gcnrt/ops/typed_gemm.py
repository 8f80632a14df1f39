"""`typed_gemm` and `typed_outer`, each of which is the other's gradient.

Both take rows as [N, heads * width], and `offsets`, where each type starts among the rows sorted by type. `order` lists
the rows in that order, and is None if they are sorted already. A weight is [types, in, out] or [types, heads, in, out].
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gcnrt.graph.cache import BUDGET
from gcnrt.graph.identity import IdentityCache
from gcnrt.graph.relations import Pairs, made_from
from gcnrt.ops.primitive import Bilinear, Primitive, register, total, without_derivatives

_segments: IdentityCache[tuple[Tensor, Tensor]] = IdentityCache(BUDGET)


def heads_of(sizes: Sequence[int]) -> int:
    return sizes[1] if len(sizes) == 4 else 1


def offsets_of(sorted_types: Tensor, count: int) -> Tensor:
    """[count + 1] int32: where each type starts, and then the end."""
    each = torch.arange(count + 1, dtype=sorted_types.dtype, device=sorted_types.device)
    return torch.searchsorted(sorted_types, each, out_int32=True)


def segments_of(types: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """(offsets, order). It checks and sorts a caller's types once for as long as the tensor lives unchanged."""

    def build() -> tuple[Tensor, Tensor]:
        ordered, order = checked_types(types, count, "types", "types in the weight").sort(stable=True)
        return offsets_of(ordered, count), order.int()

    return made_from(_segments, types, count, build)


def checked_relations(edge_type: Tensor, count: int, limit: int | None = None) -> Tensor:
    """As int32. `limit` is that of their Relations."""
    if limit is not None and limit <= count:
        return edge_type.int()
    return checked_types(edge_type, count, "edge_type", "relations in the weight")


def pair_offsets(pairs: Pairs, count: int) -> Tensor:
    """Where each of `count` relations starts among the pairs. Raises IndexError if an edge has another."""

    def build() -> Tensor:
        if pairs.limit is not None and pairs.limit <= count:
            return offsets_of(pairs.types, count)
        types = checked_relations(pairs.edge_type, count)
        # Read from the checked copy, because a compiler drops an operator whose result is not used.
        return offsets_of(pairs.types.int().scatter(0, pairs.of_edges, types), count)

    return pairs.keep(("offsets", count), build)


def _weight_gradient(x: Tensor, grad_y: Tensor, weight: Tensor, offsets: Tensor, order: Tensor | None) -> Tensor:
    """In the weight's own layout, so that the gradient of a transposed parameter needs no copy."""
    if weight.stride(-1) != 1 and weight.stride(-2) == 1:
        return typed_outer(grad_y, x, list(weight.mT.shape), offsets, order).mT
    return typed_outer(x, grad_y, list(weight.shape), offsets, order)


class TypedGemm(Primitive):
    operator = torch.ops.gcnrt.typed_product.default

    @staticmethod
    def fake(x: Tensor, weight: Tensor, bias: Tensor | None, offsets: Tensor, order: Tensor | None) -> Tensor:
        return x.new_empty(x.shape[0], heads_of(weight.shape) * weight.shape[-1])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, weight, bias, offsets, order = inputs
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, weight, offsets, order)
        ctx.save_for_forward(x, weight, offsets, order)
        ctx.bias_shape = None if bias is None else bias.shape

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        x, weight, offsets, order = ctx.saved_tensors
        grad_x = grad_weight = grad_bias = None
        if ctx.needs_input_grad[0]:
            grad_x = typed_gemm(grad_y, weight.mT, None, offsets, order)
        if ctx.needs_input_grad[1]:
            grad_weight = _weight_gradient(x, grad_y, weight, offsets, order)
        if ctx.bias_shape is not None and ctx.needs_input_grad[2]:
            (rows, width), one = grad_y.shape, grad_y.new_ones(1, 1)
            sums = typed_outer(one.expand(rows, 1), grad_y, [weight.shape[0], 1, width], offsets, order)
            grad_bias = sums.view(ctx.bias_shape)
        return grad_x, grad_weight, grad_bias, None, None

    @staticmethod
    def tangent(ctx: Any, saved: Any, tangents: Any) -> Tensor | None:
        x, weight, *grouping = saved
        tangent_x, tangent_weight, tangent_bias = tangents[:3]
        return total(
            typed_gemm(tangent_x, weight, tangent_bias, *grouping), typed_gemm(x, tangent_weight, None, *grouping)
        )


class TypedOuter(Bilinear):
    operator, factors = torch.ops.gcnrt.typed_outer.default, (0, 1)

    @staticmethod
    def fake(left: Tensor, right: Tensor, sizes: list[int], offsets: Tensor, order: Tensor | None) -> Tensor:
        return left.new_empty(sizes)

    @staticmethod
    def gradient(is_left: bool, grad_y: Tensor, left: Tensor, right: Tensor, sizes: Any, *grouping: Any) -> Tensor:
        return typed_gemm(right, grad_y.mT, None, *grouping) if is_left else typed_gemm(left, grad_y, None, *grouping)

    @classmethod
    def batched(cls, call: Any, size: int, dims: tuple[Any, ...], *args: Any) -> tuple[Tensor, int]:
        return super().batched(call, size, (*dims[:2], None, *dims[3:]), *args)  # `sizes` has a None for each size.


def _fake_checked_types(types: Tensor, limit: int, name: str, what: str) -> Tensor:
    return types.new_empty(types.shape, dtype=torch.int32)


def _fake_padded_pairs(nodes: Tensor, types: Tensor, node_count: int) -> tuple[Tensor, ...]:
    return tuple(nodes.new_empty(nodes.shape, dtype=torch.int64) for _ in range(3))


typed_gemm = register(TypedGemm)
typed_outer = register(TypedOuter)
# It gives an int32 copy, or raises IndexError.
checked_types = without_derivatives(torch.ops.gcnrt.checked_types.default, _fake_checked_types)
without_derivatives(torch.ops.gcnrt.padded_pairs.default, _fake_padded_pairs)
