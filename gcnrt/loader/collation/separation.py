"""What PyG needs to take a batch apart again, worked out only if it does."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gcnrt.loader.collation.columns import Column, Store


class PerAttribute(Mapping[Any, Any]):
    """A batch's slices or increments, by attribute, which are worked out if PyG ever asks for them."""

    def __init__(self, stores: dict[Any, Store], ids: list[int], of: Callable[[Column | None, list[int]], Any]) -> None:
        self._stores, self._ids, self._of = stores, ids, of
        self._made: dict[Any, Any] | None = None

    def _all(self) -> dict[Any, Any]:
        if self._made is None:
            by_store = {
                key: {name: self._of(store.columns.get(name), self._ids) for name in store.names}
                for key, store in self._stores.items()
            }
            self._made = by_store.pop(None) | by_store
        return self._made

    def __getitem__(self, key: Any) -> Any:
        return self._all()[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self._all(),)


def slices_of(column: Column | None, ids: list[int]) -> Tensor:
    return torch.arange(len(ids) + 1) if column is None else torch.from_numpy(np.r_[0, column.lengths[ids].cumsum()])


def increments_of(column: Column | None, ids: list[int]) -> Tensor | None:
    if column is None or column.increments is None:
        return None if column is None else torch.zeros(len(ids), dtype=torch.int64)
    return torch.from_numpy(column.increments[ids].cumsum(0) - column.increments[ids])
