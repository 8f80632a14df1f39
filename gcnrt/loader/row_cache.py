"""Keeps the most used rows of features in host memory on the batches' device."""

from collections.abc import Callable, Hashable, Iterable

import torch
from torch import Tensor

from gcnrt.graph.identity import outside_of
from gcnrt.loader.attributes import Attribute, CachedRows
from gcnrt.sampler.population import Type
from gcnrt.sampler.sample import Sample


class RowCache:
    """For `share` of the nodes of each type: those that occur in most of some trial samples.

    A table's rows are copied again after `forget_rows`, and when it is replaced or torch has counted a write to it.
    """

    def __init__(self, share: float, trials: Callable[[], Iterable[Sample]], device: torch.device) -> None:
        if isinstance(share, bool) or not isinstance(share, (int, float)) or not 0 <= share <= 1:
            raise ValueError(f"cached_share is {share!r}, but must be a number from 0 to 1")
        self._share, self._trials, self._device = share, trials, device
        self._chosen: dict[Type, tuple[Tensor, Tensor]] | None = None  # The nodes, and each node's slot.
        self._rows: dict[Hashable, tuple[Hashable, Attribute, CachedRows]] = {}

    def forget_rows(self) -> None:
        self._rows.clear()

    def of(self, node_type: Type, table: Attribute) -> CachedRows | None:
        if not self._share or not table.is_features:
            return None
        if self._chosen is None:
            self._chosen = self._choose()
        if node_type not in self._chosen:
            return None
        (nodes, slots), value, key = self._chosen[node_type], table.value, (node_type, table.name)
        outside = outside_of(value) if isinstance(value, Tensor) else id(value)
        if key not in self._rows or self._rows[key][0] != outside:
            self._rows.pop(key, None)  # Before its successor needs the memory.
            self._rows[key] = outside, table, CachedRows(table.select(nodes), slots)  # The table keeps its id its own.
        return self._rows[key][2]

    def _choose(self) -> dict[Type, tuple[Tensor, Tensor]]:
        uses: dict[Type, Tensor] = {}
        for sample in self._trials():
            for name, drawn in sample.nodes.items():
                counts = drawn.n_id.bincount(minlength=sample.population.nodes[name])
                uses[name] = uses[name].add_(counts) if name in uses else counts
        chosen = {}
        for name, counts in uses.items():
            if size := round(self._share * len(counts)):
                nodes = counts.topk(size, sorted=False).indices.sort().values.to(self._device)
                slots = torch.full((len(counts),), -1, dtype=torch.int32, device=self._device)
                slots[nodes] = torch.arange(size, dtype=torch.int32, device=self._device)
                chosen[name] = nodes, slots
        return chosen
