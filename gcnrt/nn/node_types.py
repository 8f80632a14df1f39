"""The linear maps of all node types in one launch, for graphs so small that a call for each type would be the limit."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import HeteroDictLinear

from gcnrt._compat import has_hooks, is_autocast
from gcnrt.graph.relations import Keeper
from gcnrt.modes import is_eager
from gcnrt.nn.products import is_bare
from gcnrt.ops.primitive import bare_apply
from gcnrt.ops.typed.rules import typed_product
from gcnrt.ops.typed.segments import offsets_of

# Multiplications for each type, beyond which torch's faster products repay their calls. From benchmarks/typed.py.
MOST_GPU_PRODUCTS, MOST_CPU_PRODUCTS = 1 << 28, 1 << 16


class NodeTypes:
    """Rows that come type by type. `keeper` belongs to a graph on just these nodes."""

    def __init__(self, counts: dict[str, int], keeper: Keeper) -> None:
        self.counts, self.keeper = counts, keeper

    def can_stack(self, maps: Any, features: Sequence[Tensor]) -> bool:
        """Whether nobody could tell that `maps` was not called on the first types' features, and it is worth it."""
        if (
            not is_eager()
            or is_autocast()
            or type(maps) is not HeteroDictLinear
            or has_hooks(maps)
            or len(features) < 2
        ):
            return False
        first, lins = features[0], maps.lins
        most = (MOST_GPU_PRODUCTS if first.is_cuda else MOST_CPU_PRODUCTS) * len(features)
        if sum(x.numel() for x in features) * maps.out_channels > most:
            return False
        shape = maps.out_channels, first.shape[1]
        for name, x in zip(self.counts, features, strict=False):
            lin = lins[name]
            if not is_bare(lin) or lin.bias is None or lin.weight.shape != shape:
                return False
            if x.layout != torch.strided or x.shape[1] != shape[1] or x.dtype != first.dtype:
                return False
        return True

    def linear(self, maps: Any, x: Tensor) -> Tensor:
        lins = [maps.lins[name] for name in self.counts]
        weight, bias = torch.stack([lin.weight for lin in lins]), torch.stack([lin.bias for lin in lins])
        return typed_product(x, weight.mT, bias, self._offsets(len(lins), x.device), None)

    def gated_linear(self, maps: Any, y: Tensor, names: list[str], gates: Any, x: Tensor | None) -> dict[str, Tensor]:
        """For `names`, which are the first types: maps(y), mixed with x by the sigmoid of each type's gate if any."""
        lins, counts = [maps.lins[name] for name in names], [self.counts[name] for name in names]
        rows, offsets, reached = sum(counts), self._offsets(len(names), y.device), [False] * len(names)
        parameters = [lin.weight for lin in lins] + [lin.bias for lin in lins]
        weight, bias, *logits = _stack(
            reached, *parameters, *(() if gates is None else (gates[name] for name in names))
        )
        y = typed_product(_first(y, rows), weight.mT, bias, offsets, None)
        if logits and x is not None:
            ones = self.keeper.keep(("one", y.dtype), lambda: y.new_ones(1, 1)).expand(rows, 1)
            y = torch.lerp(
                _first(x, rows), y, typed_product(ones, logits[0].sigmoid().unsqueeze(2), None, offsets, None)
            )
        return dict(zip(names, _split(y, counts, reached), strict=True))

    def _offsets(self, types: int, device: torch.device) -> Tensor:
        counts = tuple(self.counts.values())[:types]

        def build() -> Tensor:  # Made on the device, because a recording cannot copy from the host.
            kinds = [torch.full((count,), kind, device=device) for kind, count in enumerate(counts)]
            return offsets_of(torch.cat(kinds), types)

        return self.keeper.keep(("node types", counts), build)


def _first(rows: Tensor, count: int) -> Tensor:
    return rows if rows.shape[0] == count else rows[:count]


class _Split(torch.autograd.Function):
    """Rows by type, which may be written in place. Its backward pass notes which types a gradient has `reached`."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, counts: list[int], reached: list[bool]) -> tuple[Tensor, ...]:
        ctx.counts, ctx.reached = counts, reached
        ctx.set_materialize_grads(False)
        return tuple(rows.unsafe_split_with_sizes(counts))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        sample = next((each for each in gradients if each is not None), None)
        if sample is None:
            return None, None, None
        parts = []
        for kind, (gradient, count) in enumerate(zip(gradients, ctx.counts, strict=True)):
            ctx.reached[kind] |= gradient is not None
            parts.append(sample.new_zeros(count, sample.shape[1]) if gradient is None else gradient)
        return torch.cat(parts), None, None


class _Stack(torch.autograd.Function):
    """Stacks each run of one parameter for every type. A type that was not `reached` gets None, not zeros.

    That is what its own module would give it, and optimisers leave such a parameter alone.
    """

    @staticmethod
    def forward(ctx: Any, reached: list[bool], *parameters: Tensor) -> tuple[Tensor, ...]:
        ctx.reached, types = reached, len(reached)
        ctx.set_materialize_grads(False)
        return tuple(torch.stack(parameters[first : first + types]) for first in range(0, len(parameters), types))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        found: list[Tensor | None] = [None]
        for stacked in gradients:
            parts = [None] * len(ctx.reached) if stacked is None else stacked.unbind()
            found += [part if is_reached else None for part, is_reached in zip(parts, ctx.reached, strict=True)]
        return tuple(found)


_split, _stack = bare_apply(_Split), bare_apply(_Stack)
