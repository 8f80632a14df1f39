"""PyG's DataLoader, which collates on the device whenever that is known to give the same batch."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from typing import Any

import torch
from torch import Tensor
from torch_geometric.loader import DataLoader as PygDataLoader

from gcnrt._pyg import BaseData, Collater
from gcnrt.datasets import Dataset
from gcnrt.loader.collation.held import HeldGraphs
from gcnrt.loader.collation.packed import PackedGraphs
from gcnrt.loader.collation.residence import Residence
from gcnrt.loader.collation.sizes import Sizes, device_of


class DataLoader(PygDataLoader):
    """PyG's DataLoader, with graphs that lie in memory kept on one device and one kernel for each batch.

    The batches are PyG's, in the same order for the same seed. Each batch's graphs are checked against the data set as
    it is now, and whatever differs or cannot be checked is collated by PyG. `gcnrt.capture` replays a step that takes a
    batch as an argument.

    Args:
        dataset: whatever PyG's DataLoader takes, or a collection from `gcnrt.datasets.load`.
        device: where the batches go. By default where the graphs are.
        kwargs: torch's, such as `sampler`, `drop_last` and `num_workers`. The other arguments are PyG's.

    Example:
        >>> for batch in gcnrt.loader.DataLoader(dataset, batch_size=256, shuffle=True, device="cuda"):
        ...     out = model(batch.x, batch.edge_index, batch.batch)
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool = False,
        follow_batch: Sequence[str] | None = None,
        exclude_keys: Sequence[str] | None = None,
        *,
        device: torch.device | str | int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(dataset, batch_size, shuffle, follow_batch, exclude_keys, **kwargs)
        if isinstance(dataset, Dataset) and self.batch_sampler is None:
            raise ValueError(f"batch_size is None, but must be at least 1 for a collection such as {dataset.name}")
        self.follow_batch, self.exclude_keys = follow_batch, exclude_keys
        self.device = None if device is None else torch.empty(0, device=device).device
        self._start_afresh()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(("_source", "_residence", "_sizes"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._start_afresh()

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        if not self._reads_here():
            return _Epoch(self._delivered, super().__iter__(), self)
        self._source.refresh()
        sampler = iter(self.batch_sampler)
        # torch draws its workers' seed here even if it has none, so the draws that follow are the same.
        torch.empty((), dtype=torch.int64, device="cpu").random_(generator=self.generator)
        return _Epoch(self._batch_at, sampler, self)

    def _start_afresh(self) -> None:
        self._source = PackedGraphs(self.dataset) if isinstance(self.dataset, Dataset) else HeldGraphs(self.dataset)
        self._residence, self._sizes = Residence(self._source), Sizes()

    def _reads_here(self) -> bool:
        """Workers show in what a batch sees of the data and the sampler, so they run wherever they could in PyG."""
        if isinstance(self._source, PackedGraphs):
            return True
        if self.batch_sampler is None or not self._source.is_in_memory():
            return False
        return self.num_workers == 0 or self._source.home().type != "cpu"

    def _batch_at(self, ids: Any) -> Any:
        ids = ids.tolist() if hasattr(ids, "tolist") else list(ids)
        collater = self.collate_fn
        for_layers = not self._sizes.was_replayed()
        found = self._residence.find(ids, collater, self.device, for_layers) if type(collater) is Collater else None
        if found is None:
            return self._pinned(self._delivered(collater(self._source.__getitems__(ids))))
        collection, batch = found
        if collection.adjacency is not None:
            self._sizes.offer(batch, *collection.sizes, collection.has_empty_graphs)
        return self._pinned(batch)

    def _delivered(self, collated: Any) -> Any:
        """What PyG has collated."""
        device = self.device or device_of(collated)
        is_moved = self.device is not None or device.type != "cpu"
        batch = _moved(collated, device, self.pin_memory and device.type == "cuda") if is_moved else collated
        if type(self.collate_fn) is Collater:
            self._sizes.offer_collated(batch, collated)
        return batch

    def _pinned(self, batch: Any) -> Any:
        is_wanted = self.pin_memory and torch.cuda.is_available() and isinstance(batch, BaseData)
        return batch.pin_memory() if is_wanted and device_of(batch).type == "cpu" else batch


class _Epoch(Iterator[Any]):
    """Like torch's iterator and unlike a generator, it has a length and goes on after an error."""

    def __init__(self, make: Callable[[Any], Any], items: Iterator[Any], loader: Sized) -> None:
        self._make, self._items, self._loader = make, items, loader

    def __next__(self) -> Any:
        return self._make(next(self._items))

    def __len__(self) -> int:
        return len(self._loader)


def _moved(value: Any, device: torch.device, non_blocking: bool) -> Any:
    if isinstance(value, (Tensor, BaseData)):
        return (value if isinstance(value, Tensor) else copy.copy(value)).to(device, non_blocking=non_blocking)
    if isinstance(value, Mapping):
        return {key: _moved(item, device, non_blocking) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        items = [_moved(item, device, non_blocking) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value.to(device) if hasattr(value, "to") else value
