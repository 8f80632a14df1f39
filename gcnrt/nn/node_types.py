"""The linear maps of all node types in one launch, for graphs so small that a call for each type would be the limit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import HeteroDictLinear

from gcnrt._compat import has_hooks, is_autocast
from gcnrt.graph.relations import Keeper
from gcnrt.nn.linear_maps import is_bare
from gcnrt.ops.fused import FusedOp, Parts, Tensors, fused
from gcnrt.ops.typed_gemm import offsets_of, typed_gemm, typed_outer

# Multiply-adds for each type, beyond which torch's faster GEMMs repay their calls. From benchmarks/typed.py.
MOST_GPU_MULTIPLY_ADDS, MOST_CPU_MULTIPLY_ADDS = 1 << 28, 1 << 16


def are_bare(maps: Any) -> bool:
    """Whether nobody could tell that this module of linear maps by type was not called."""
    return type(maps) is HeteroDictLinear and not has_hooks(maps) and all(map(is_bare, maps.lins.values()))


class NodeTypes:
    """Rows that come type by type. `keeper` belongs to a graph on just these nodes."""

    def __init__(self, counts: dict[str, int], keeper: Keeper) -> None:
        self.counts, self.keeper = counts, keeper

    def can_stack(self, maps: Any, features: Sequence[Tensor]) -> bool:
        """Whether one launch serves bare `maps` on the first types' features, and is worth it."""
        if is_autocast() or len(features) < 2:
            return False
        first, lins = features[0], maps.lins
        most = (MOST_GPU_MULTIPLY_ADDS if first.is_cuda else MOST_CPU_MULTIPLY_ADDS) * len(features)
        if sum(x.numel() for x in features) * maps.out_channels > most:
            return False
        shape = maps.out_channels, first.shape[1]
        for name, x in zip(self.counts, features, strict=False):
            lin = lins[name]
            if lin.bias is None or lin.weight.shape != shape:
                return False
            if x.layout != torch.strided or x.shape[1] != shape[1] or x.dtype != first.dtype:
                return False
        return True

    def linear(self, maps: Any, x: Tensor) -> Tensor:
        lins = [maps.lins[name] for name in self.counts]
        weight, bias = torch.stack([lin.weight for lin in lins]), torch.stack([lin.bias for lin in lins])
        return typed_gemm(x, weight.mT, bias, self._offsets(len(lins), x.device), None)

    def gated_linear(self, maps: Any, y: Tensor, names: list[str], gates: Any, x: Tensor | None) -> dict[str, Tensor]:
        """For `names`, which are the first types: maps(y), mixed with x by the sigmoid of each type's gate if any."""
        lins, counts = [maps.lins[name] for name in names], [self.counts[name] for name in names]
        rows, parameters = sum(counts), [lin.weight for lin in lins] + [lin.bias for lin in lins]
        ones = self.keeper.keep(("one", y.dtype), lambda: y.new_ones(1, 1)).expand(rows, 1)
        skipped = None if gates is None or x is None else _first(x, rows)
        parameters += [] if skipped is None else [gates[name] for name in names]
        op = GatedLinear(self._offsets(len(names), y.device), ones, skipped is not None, Parts(counts))
        ys = op.parts.of(fused(op, _first(y, rows), skipped, *parameters))
        return dict(zip(names, ys, strict=True))

    def _offsets(self, types: int, device: torch.device) -> Tensor:
        counts = tuple(self.counts.values())[:types]

        def build() -> Tensor:  # Made on the device, because a recording cannot copy from the host.
            kinds = [torch.full((count,), kind, device=device) for kind, count in enumerate(counts)]
            return offsets_of(torch.cat(kinds), types)

        return self.keeper.keep(("node types", counts), build)


def _first(rows: Tensor, count: int) -> Tensor:
    return rows if rows.shape[0] == count else rows[:count]


@dataclass(slots=True)
class GatedLinear(FusedOp):
    """Its inputs are the rows, those that skip the map or None, and each type's weight, then bias, then any gate."""

    offsets: Tensor
    ones: Tensor  # [rows, 1]. As a factor, it spreads a number over its type's rows, or sums them.
    is_gated: bool
    parts: Parts

    def forward(self, *inputs: Any) -> tuple[Tensor, Tensors]:
        (rows, skipped), types = inputs[:2], len(self.parts.rows)
        weight, bias, *logits = [torch.stack(inputs[first : first + types]) for first in range(2, len(inputs), types)]
        y = typed_gemm(rows, weight.mT, bias, self.offsets, None)
        if skipped is None:
            return y, (*inputs, weight, None, None, None)
        gates = logits[0].sigmoid()
        shares = typed_gemm(self.ones, gates.unsqueeze(2), None, self.offsets, None)
        return torch.lerp(skipped, y, shares), (*inputs, weight, y, gates, shares)

    def serves(self, used: Sequence[bool]) -> Sequence[bool]:
        return [any(used)] * 2 + [*used] * (2 + self.is_gated)

    def backward(self, grad_y: Tensor, saved: Tensors, wanted: Sequence[bool]) -> Tensors:
        rows, skipped, *_, weight, y, gates, shares = saved
        grad_skipped, stacked = None, []
        if skipped is not None:
            grad_shares = (grad_y * (y - skipped)).sum(1, keepdim=True)
            stacked = [torch.ops.aten.sigmoid_backward(self._sum_by_type(grad_shares), gates)]
            grad_skipped, grad_y = grad_y * (1 - shares) if wanted[1] else None, grad_y * shares
        grad_rows = typed_gemm(grad_y, weight, None, self.offsets, None) if wanted[0] else None
        if not any(wanted[2:]):
            return grad_rows, grad_skipped, *[None] * len(wanted[2:])
        stacked = [
            typed_outer(grad_y, rows, list(weight.shape), self.offsets, None),
            self._sum_by_type(grad_y),
            *stacked,
        ]
        grads = [grad for each in stacked for grad in each.unbind()]
        return (
            grad_rows,
            grad_skipped,
            *[grad if wants else None for grad, wants in zip(grads, wanted[2:], strict=True)],
        )

    def decomposed(self, *inputs: Any) -> Tensor:
        return self.forward(*inputs)[0]

    def restored(self, grad_y: Tensor, saved: Tensors) -> Tensors:
        return saved[:-4]

    def _sum_by_type(self, rows: Tensor) -> Tensor:
        return typed_outer(self.ones, rows, [len(self.parts.rows), 1, rows.shape[1]], self.offsets, None).squeeze(1)
