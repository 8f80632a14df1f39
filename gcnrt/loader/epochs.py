"""Goes through a sampling loader's items in the calling process."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, SequentialSampler

from gcnrt.loader.assembly import Assembler, Fields
from gcnrt.sampler.population import Population, random_key
from gcnrt.sampler.sample import Sample


class SamplingLoader(DataLoader[Any]):
    """A base whose `dataset` is a range of places, such as those of the seeds. A subclass draws their sample."""

    data: Any
    _assembler: Assembler

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        key = random_key(self.generator)
        self._assembler.start_epoch()
        return self._batches(self._groups(), key)

    def __call__(self, index: Tensor | Sequence[int]) -> Any:
        """One batch, of the items at these places."""
        return next(self._batches([self._checked(index)], random_key(self.generator)))

    def enable_cpu_affinity(self, loader_cores: Any = None) -> contextlib.AbstractContextManager[None]:
        """It has no effect, since there are no workers."""
        return contextlib.nullcontext()

    def _draw(self, places: Tensor, population: Population, key: int) -> tuple[Sample, Fields]:
        raise NotImplementedError

    def _finish(self, batch: Any) -> Any:
        return batch

    def _batches(self, groups: Iterable[Tensor], key: int) -> Iterator[Any]:
        """A sampler is asked, and attributes are read, only when a batch is."""
        for places in groups:
            yield self._batch(places, key)
            key += len(places)

    def _batch(self, places: Tensor, key: int) -> Any:
        return self._finish(self._assembler.batch(self.data, lambda population: self._draw(places, population, key)))

    def _groups(self) -> Iterable[Tensor]:
        """torch's own samplers would make Python lists."""
        sampler, count, size = self.sampler, self._count(), self.batch_size
        if self.batch_sampler is None:  # With batch_size=None, the sampler gives whole batches.
            return map(self._checked, sampler)
        if size is None or type(self.batch_sampler) is not BatchSampler or not _is_plain(sampler, self):
            return map(self._checked, self.batch_sampler)
        order = torch.arange(count, device="cpu")
        if isinstance(sampler, RandomSampler):
            device = "cpu" if self.generator is None else self.generator.device
            order = torch.randperm(count, generator=self.generator, device=device).cpu()
        return (order[at : at + size] for at in range(0, count - (size - 1 if self.drop_last else 0), size))

    def _count(self) -> int:
        return len(self.dataset)  # type: ignore[arg-type]

    def _checked(self, places: Tensor | Sequence[int]) -> Tensor:
        order = torch.as_tensor(places, dtype=torch.int64, device="cpu").reshape(-1)
        if not len(order):
            raise ValueError("an empty batch was asked for, but a batch needs a seed")
        if len(outside := order[(order < 0) | (order >= self._count())]):
            raise IndexError(f"item number {int(outside[0])} was asked for, but the loader has {self._count()}")
        return order


def inherits(instance: Any, base: type, *methods: str) -> bool:
    """Whether a script's subclass has left these methods as they are."""
    return all(getattr(type(instance), name) is getattr(base, name) for name in methods)


def _is_plain(sampler: Any, loader: DataLoader[Any]) -> bool:
    """Whether it is one that the DataLoader made for itself."""
    return type(sampler) in (RandomSampler, SequentialSampler) and sampler.data_source is loader.dataset
