"""What the loaders of nodes and of links share."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from gcnrt._pyg import SAMPLING_METHODS
from gcnrt.loader.assembly import Assembler, Fields
from gcnrt.loader.epochs import SamplingLoader, inherits
from gcnrt.loader.row_cache import RowCache
from gcnrt.sampler import NeighborSampler
from gcnrt.sampler.sample import Sample

TRIAL_BATCHES = 64  # For choosing the rows to cache.


class SeededLoader(SamplingLoader):
    """A base beside PyG's NodeLoader or LinkLoader, whose code serves wherever a script has a part in it."""

    transform: Any
    transform_sampler_output: Any
    _leaves_ids_on_cpu = False  # As PyG does, unless it is given a device. `install` sets it.

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        if self._is_assembled():
            return super().__iter__()
        if isinstance(self._sampler, NeighborSampler):
            self._sampler.source.refresh()
        return DataLoader.__iter__(self)

    def __call__(self, index: Tensor | Sequence[int]) -> Any:
        if self._is_assembled():
            return super().__call__(index)
        return super(SamplingLoader, self).__call__(index)  # type: ignore[misc]

    def _prepare(self, sampler: Any, pygs: type, device: torch.device | str | int | None, cached_share: float) -> None:
        """After the constructor of `pygs`, which is PyG's class."""
        self._sampler = sampler
        self._is_ours = (
            isinstance(sampler, NeighborSampler)
            and sampler.source.is_live
            and self.transform_sampler_output is None
            and inherits(sampler, NeighborSampler, *SAMPLING_METHODS)
            and inherits(self, pygs, "collate_fn", "filter_fn")
        )
        self.device, self.cached_share = device, cached_share
        if self._is_ours:
            ids_device = "cpu" if self._leaves_ids_on_cpu and device is None else None
            self._assembler = Assembler(self.data, sampler.source, device, True, ids_device)
            self.device = self._assembler.device
            self._assembler.cache = RowCache(cached_share, self._trials, self.device)
        elif device is not None or cached_share:
            raise ValueError(
                "device and cached_share need gcnrt's own sampler, a Data or HeteroData with edge_index, and neither "
                "transform_sampler_output nor a method of your own. Leave them out, and move each batch"
            )

    def _is_assembled(self) -> bool:
        """A script may set `transform_sampler_output` later."""
        return self._is_ours and self.transform_sampler_output is None

    def _finish(self, batch: Any) -> Any:
        return batch if self.transform is None else self.transform(batch)

    def _trials(self) -> Iterator[Sample]:
        """Samples like those of an epoch, which leave the script's random numbers alone."""
        order = torch.randperm(self._count(), generator=torch.Generator().manual_seed(0), device="cpu")
        size, population = self.batch_size or 1024, self._assembler.source.population()
        for key, places in enumerate(order[: TRIAL_BATCHES * size].split(size)):
            yield self._draw(places, population, key)[0]


def owner_fields(sample: Sample) -> Fields:
    """Each node type's `batch`. As in PyG, a Data loses its own if the samples are not disjoint."""
    fields: Fields = {name: {} for name in sample.nodes}
    for name, nodes in sample.nodes.items():
        if nodes.batch is not None or name is None:
            fields[name]["batch"] = nodes.batch
    return fields
