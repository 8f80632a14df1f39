"""`conv`'s step along the edges, over one part: the order of sending, working and waiting."""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from gcnrt.choice import Choice
from gcnrt.distributed.reducer import Reducer
from gcnrt.graph import Recipe
from gcnrt.ops import Propagation, conv
from gcnrt.ops.sparse_features import CBSR


class PartPropagation(Propagation):
    """Calling it is collective, and takes the same steps on all ranks whatever their parts hold.

    Args:
        factor: the call's own [E] weights.
        weighted: False for a layer that ignores the graph's weights.
        normalization: GCN's `add_self_loops` and `improved`.
        note: sees the result over the part's own nodes, whose kernel `report` names.
    """

    is_partitioned = True

    def __init__(
        self,
        reducer: Reducer,
        reduce: str,
        choice: Choice,
        factor: Tensor | None,
        weighted: bool = True,
        normalization: tuple[bool, bool] | None = None,
        note: Callable[[Tensor], Tensor] = lambda y: y,
    ) -> None:
        self.reducer, self.reduce, self.choice = reducer, reduce, choice
        self.factor, self.weighted, self.note = factor, weighted, note
        self.recipe = None
        if normalization is not None:  # As in PyG, `improved` does nothing to a graph without weights.
            loops, improved = normalization
            self.recipe = Recipe("remaining" if loops else "none", 2 if improved and self.weight_type() else 1)

    def each(self, x: Tensor, reductions: Sequence[str], reduce: Callable[..., Tensor]) -> list[Tensor]:
        graph, rows = self.reducer.whole(), self.reducer.with_halo(x)  # One exchange serves them all.
        return [self.note(reduce(Propagation(graph, name, self.choice), rows)) for name in reductions]

    def weight_type(self) -> torch.dtype | None:
        types = [each.dtype for each in (self.factor, self.reducer.weight) if self.weighted and each is not None]
        return functools.reduce(torch.promote_types, types) if types else None

    def is_normalized(self) -> bool:
        return self.recipe is not None

    def unused(self, transposed: bool) -> Tensor | None:
        has_loops = self.recipe is not None and self.recipe.loops != "none"
        return None if has_loops else self.reducer.unused(transposed)

    def __call__(self, x: Tensor | CBSR, bias: Tensor | None) -> Tensor:
        split, halo = (
            self.reducer.split(self.reduce, x.dtype, self.factor, self.weighted, self.recipe),
            self.reducer.halo,
        )
        is_sum = split.far_sources is None  # The weights of a mean hold its divisors.
        near = Propagation(split.near, "sum" if is_sum else self.reduce, self.choice)
        x = x.to_dense() if isinstance(x, CBSR) and not is_sum else x
        bias = None if bias is None else bias.to(x.dtype)
        if halo is None:
            return self.note(conv(near, x, bias=bias))
        x, wait = halo.send(x)
        y, far = self.note(conv(near, x, bias=bias)), near.along(split.far)
        if split.far_sources is None:
            return y.index_add_(0, split.far_targets, conv(far, wait()))
        rows = torch.cat([x.index_select(0, split.far_sources), wait()])
        return y.index_copy(0, split.far_targets, conv(far, rows, bias=bias))
