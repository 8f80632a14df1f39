"""One row for each graph of a batch: the sum, mean or maximum of its nodes' rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function_variadic

from gcnrt._native import C
from gcnrt.graph.cache import BUDGET, may_cache
from gcnrt.graph.identity import IdentityCache, queue_stamps
from gcnrt.modes import is_eager
from gcnrt.ops.fused import FusedOp, Tensors, fused
from gcnrt.ops.primitive import PLAIN_TENSORS, Primitive, register, save, wide

_memberships: IdentityCache[C.Membership] = IdentityCache(BUDGET)
_sorted_counts: IdentityCache[int] = IdentityCache()  # Of the vectors that a loader vouches for.


def pool(x: Tensor, batch: Tensor, size: int | None, reducer: str) -> Tensor:
    """[N, F] features and [N] graph ids to [size, F]. A graph with no node gets zeros."""
    if has_torch_function_variadic(x, batch) and not torch.compiler.is_compiling():
        return handle_torch_function(pool, (x, batch), x, batch, size, reducer)  # `capture` must see it.
    if is_eager() and type(x) in PLAIN_TENSORS and type(batch) is Tensor:
        return fused(EagerPool(batch, _membership(batch, size), reducer), x)
    return pool_operator(x, batch, _count(batch) if size is None else size, reducer)


def vouch_sorted(batch: Tensor, count: int) -> None:
    """Notes that the ids ascend and that the last is `count - 1`, which saves a sort. Nothing waits for the GPU."""
    if may_cache(batch):
        _sorted_counts.put(batch, queue_stamps(batch), None, count)


def _count(batch: Tensor) -> int:
    if batch.numel() == 0:
        return 0
    if not is_eager():
        return int(batch.max()) + 1
    least, largest = torch.stack(batch.aminmax()).tolist()
    if least < 0:
        raise IndexError(f"batch[{int(batch.argmin())}] is {least}, but a graph's id cannot be negative")
    return largest + 1


def _membership(batch: Tensor, size: int | None) -> C.Membership:
    stamp = queue_stamps(batch) if may_cache(batch) else None
    vouched = None if stamp is None else _sorted_counts.peek(batch, stamp, None)
    count = vouched if size is None else size

    def build() -> C.Membership:
        return C.membership_of(batch, _count(batch) if count is None else count, vouched is not None)

    return build() if stamp is None else _memberships.get(batch, stamp, count, build)


def _shares(batch: Tensor, size: int, reducer: str, x: Any, maxima: Any, like: Tensor) -> Tensor | None:
    """[N, F or 1]: how much of its graph's result each value makes. None for all of it."""
    if reducer == "sum":
        return None
    dtype = wide(like.dtype)
    if reducer == "mean":
        lengths = pool_operator(torch.ones(batch.shape[0], 1, dtype=dtype, device=batch.device), batch, size, "sum")
        return _rows(lengths, batch).reciprocal()
    attained = (x == _rows(maxima, batch)).to(dtype)
    # In PyG a maximum of zero also ties with the zero that its result starts from.
    return attained / _rows(pool_operator(attained, batch, size, "sum") + (maxima == 0), batch)


def _rows(pooled: Tensor, batch: Tensor) -> Tensor:
    """A bad id is reported by the pooling, and must not be followed here."""
    return pooled.index_select(0, batch.clamp(0, pooled.shape[0] - 1))


def _spread(grad_y: Tensor, batch: Tensor, reducer: str, x: Any = None, maxima: Any = None) -> Tensor:
    shares = _shares(batch, grad_y.shape[0], reducer, x, maxima, grad_y)
    return _rows(grad_y, batch) if shares is None else (_rows(grad_y, batch) * shares).to(grad_y.dtype)


class Pool(Primitive):
    operator = torch.ops.gcnrt.pool.default

    @staticmethod
    def fake(x: Tensor, batch: Tensor, size: int, reducer: str) -> Tensor:
        return x.new_empty(size, x.shape[1])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, batch, ctx.size, ctx.reducer = inputs
        save(ctx, batch, *((x, output) if ctx.reducer == "max" else (None, None)))

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        batch, x, maxima = ctx.saved_tensors
        return _spread(grad_y, batch, ctx.reducer, x, maxima), None, None, None

    @staticmethod
    def tangent(ctx: Any, saved: Any, tangents: Any) -> Tensor:
        (batch, x, maxima), change = saved, tangents[0]
        if ctx.reducer != "max":
            return pool_operator(change, batch, ctx.size, ctx.reducer)
        shares = _shares(batch, ctx.size, "max", x, maxima, change)
        return pool_operator(change * shares, batch, ctx.size, "sum").to(change.dtype)  # type: ignore[operator]


@dataclass(slots=True)
class EagerPool(FusedOp):
    """`Pool`, on ids that are grouped already."""

    batch: Tensor
    members: C.Membership
    reducer: str

    def forward(self, *inputs: Any) -> tuple[Tensor, Tensors]:
        y = C.pool(self.members, inputs[0], self.reducer)
        return y, (*inputs, y) if self.reducer == "max" else ()

    def backward(self, grad_y: Tensor, saved: Tensors, wanted: Sequence[bool]) -> Tensors:
        return (C.pool_backward(self.members, grad_y, self.reducer, saved),)

    def decomposed_backward(self, grad_y: Tensor, saved: Tensors, wanted: Sequence[bool]) -> Tensors:
        """A rerun would group the ids again, and need the features."""
        return (_spread(grad_y, self.batch, self.reducer, *saved),)


pool_operator = register(Pool)
