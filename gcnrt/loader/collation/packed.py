"""A collection of gcnrt's, whose graphs lie together in a few tensors."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from gcnrt._native import C
from gcnrt.datasets import Dataset
from gcnrt.datasets.dataset import edge_owners, levels_of
from gcnrt.devices import has_kernels
from gcnrt.graph.identity import outside_of, stamps_of
from gcnrt.loader.collation.columns import Column, Store


class PackedGraphs:
    """It remembers which rows are whose, and works that out again when `edge_index` or `graph_ptr` has changed."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._stamps: Sequence[Hashable] = ()
        self._tables: list[tuple[Tensor, Tensor, Tensor | None]] | None = None
        self._placed: Any = None  # What the tables were made for.
        self.refresh()

    def __len__(self) -> int:
        return len(self._data)

    def __getitems__(self, ids: list[Any]) -> list[Data]:
        self.refresh()
        if outside := [each for each in ids if not -len(self) <= each < len(self)]:
            raise IndexError(f"the sampler gave {outside[0]}, but the data set has {len(self)} graphs")
        return [self._graph(int(each) % len(self)) for each in ids]

    def is_in_memory(self) -> bool:
        return True

    def refresh(self) -> None:
        data = self._data
        if data.graph_ptr is None:
            raise ValueError(f"{data.name} is one graph, not a collection. For its mini-batches use NeighborLoader")
        structure = [each if has_kernels(each.device) else each.cpu() for each in (data.edge_index, data.graph_ptr)]
        if (stamps := stamps_of(structure)) != self._stamps:
            owners = edge_owners(data)
            self._order = None if (owners.diff() >= 0).all() else owners.argsort(stable=True)
            edges = torch.nn.functional.pad(owners.bincount(minlength=len(self)).cumsum(0), (1, 0))
            starts = {"node": data.graph_ptr, "edge": edges, "graph": torch.arange(len(self) + 1)}
            self._starts = {level: each.to("cpu", torch.int64, copy=True) for level, each in starts.items()}
            self._stamps, self._tables = stamps, None

    def home(self) -> torch.device:
        devices = (each.device for each in self._data._tensors().values() if not each.is_cpu)
        return next(devices, torch.device("cpu"))

    def fingerprints(self, ids: Sequence[Any], excluded: frozenset[str], gpu: int, meanwhile: Any = None) -> list[int]:
        data = self._data
        tensors = {name: each for name, each in vars(data).items() if isinstance(each, Tensor)}
        # An edge that has moved into one of these graphs lies in rows that are not hashed below.
        placed = excluded, [*tensors], C.placements([*tensors.values()]), outside_of(data.edge_index)
        if self._tables is None or placed != self._placed:
            self.refresh()
            self._placed, self._tables = placed, self._tables_without(excluded)
            self._layout = hash(tuple((name, each.shape, each.dtype, each.device) for name, each in tensors.items()))
        return C.fingerprints_of_rows(self._tables, ids, self._layout, gpu, meanwhile)

    def read(self, excluded: frozenset[str], gpu: int) -> tuple[list[int], Any, dict[Any, Store]]:
        """(all graphs' fingerprints, the first graph, their attributes)"""
        data, (first,) = self._data, self.__getitems__([0])
        fingerprints = self.fingerprints(range(len(self)), excluded, gpu)
        if not all(fingerprints):
            raise TypeError("only plain tensors can be checked")
        lengths = {level: np.diff(starts.numpy()) for level, starts in self._starts.items()}
        edges = self._rows(data.edge_index.t(), "edge", 0, len(self)).t()
        shifts = torch.from_numpy(self._starts["node"].numpy()[:-1].repeat(lengths["edge"]))
        columns = {"edge_index": Column(edges - shifts.to(edges), 1, lengths["edge"], lengths["node"])}
        for name, level in levels_of(data).items():
            columns[name] = Column(self._rows(getattr(data, name), level, 0, len(self)), 0, lengths[level])
        columns = {name: column for name, column in columns.items() if name not in excluded}
        states_nodes = data.x is None and "num_nodes" not in excluded
        return fingerprints, first, {None: Store(lengths["node"], states_nodes, columns)}

    def _tables_without(self, excluded: frozenset[str]) -> list[tuple[Tensor, Tensor, Tensor | None]]:
        """Views, which serve while the tensors stay where they are."""
        data = self._data
        assert data.graph_ptr is not None
        tensors = [(data.graph_ptr[:-1], "graph"), (data.graph_ptr[1:], "graph")]
        tensors += [(ends, "edge") for ends in data.edge_index.unbind()]
        tensors += [(getattr(data, name), level) for name, level in levels_of(data).items() if name not in excluded]
        return [
            (part, self._starts[level], self._order_on(part.device) if level == "edge" else None)
            for tensor, level in tensors
            for part in _with_whole_rows(tensor)
        ]

    def _order_on(self, device: torch.device) -> Tensor | None:
        return None if self._order is None else self._order.to(device)

    def _rows(self, tensor: Tensor, level: str, first: int, last: int) -> Tensor:
        """Those of these graphs."""
        rows = slice(int(self._starts[level][first]), int(self._starts[level][last]))
        return tensor[self._order[rows].to(tensor.device) if level == "edge" and self._order is not None else rows]

    def _graph(self, number: int) -> Data:
        data, (start, end) = self._data, self._starts["node"][number : number + 2].tolist()
        edge_index = self._rows(data.edge_index.t(), "edge", number, number + 1).t() - start
        levels = levels_of(data).items()
        values = {name: self._rows(getattr(data, name), level, number, number + 1) for name, level in levels}
        return Data(edge_index=edge_index, **values, num_nodes=end - start if data.x is None else None)


def _with_whole_rows(tensor: Tensor) -> list[Tensor]:
    """The tensor if each of its rows is contiguous, and otherwise its columns."""
    if tensor.dim() == 1 or tensor.layout != torch.strided or tensor.is_contiguous() or tensor[:1].is_contiguous():
        return [tensor]
    return [part for column in tensor.unbind(1) for part in _with_whole_rows(column)]
