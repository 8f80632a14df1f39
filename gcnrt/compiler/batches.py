"""The `edges` and `nodes` that a user's functions get, when interpreted or traced. Rows are made when first read."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Data = Mapping[str, Tensor]


class Fields(Data):
    """A dict such as `edges.src`, whose values `read` makes once from the entries of `data`, which `origin` names."""

    def __init__(self, name: str, origin: str, data: Data, read: Callable[[str], Tensor]) -> None:
        self._name, self._origin, self._data, self._read = name, origin, data, read
        self._values: dict[str, Tensor] = {}

    def __getitem__(self, key: str) -> Tensor:
        if key not in self._values:
            if key not in self._data:
                has = ", ".join(map(repr, self._data)) or "nothing"
                raise KeyError(f"{self._name}[{key!r}] was read, but {self._origin} has {has}")
            self._values[key] = self._read(key)
        return self._values[key]

    def __contains__(self, key: object) -> bool:
        return key in self._data

    def __iter__(self) -> Iterator[str]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)


class GatheredFields(Fields):
    """Its values have gradients, even if the function first reads them under `no_grad`."""

    def __init__(self, name: str, origin: str, data: Data, read: Callable[[str], Tensor]) -> None:
        super().__init__(name, origin, data, read)
        self._has_gradients = torch.is_grad_enabled()

    def __getitem__(self, key: str) -> Tensor:
        if torch.is_grad_enabled() == self._has_gradients:
            return super().__getitem__(key)
        with torch.set_grad_enabled(self._has_gradients):
            return super().__getitem__(key)


@dataclass(eq=False, kw_only=True)
class _Batch:
    batch_size: Callable[[], int]  # A function, because a trace notes that the count was read.
    context: Any = None

    def __len__(self) -> int:
        return int(self.batch_size())


@dataclass(eq=False)
class EdgeBatch(_Batch):
    """Every edge of the graph. Each field's tensors have a row for each edge."""

    src: Data
    dst: Data
    data: Data
    srctype: Data
    dsttype: Data
    type: Data
    edges: Callable[[], tuple[Tensor, ...]]  # The [E] ids of the sources, the targets and the edges.


@dataclass(eq=False)
class NodeBatch(_Batch):
    """Targets of one degree in `reduce`, and all of them in `update`, where the mailbox is empty."""

    mailbox: Data
    data: Data
    type: Data
    nodes: Callable[[], Tensor]  # Their ids.
