"""A data set of PyG's, of which it is known at times that reading runs none of the user's code."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import ConcatDataset, Subset
from torch_geometric.data import Data, HeteroData, InMemoryDataset

from gcnrt._native import C
from gcnrt._pyg import N_KEYS, cached_graphs, with_own_cache
from gcnrt.loader.collation.columns import Store, read_graphs
from gcnrt.loader.collation.sizes import device_of

_CLASSES: set[type] = {Data, HeteroData}  # A subclass's `__inc__` or `num_nodes` may depend on anything.
_READING = {name: getattr(InMemoryDataset, name) for name in ("__getitem__", "__len__", "get", "len", "indices")}
_COUNTING = {*N_KEYS, "edge_index", "face", "adj", "adj_t"}  # PyG may infer the number of nodes from them.


class HeldGraphs:
    """All but `is_in_memory` and `__getitems__` may be called only while the former is true."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitems__(self, ids: list[Any]) -> list[Any]:
        """As torch fetches them."""
        fetch = getattr(self._dataset, "__getitems__", None)
        return fetch(ids) if fetch else [self._dataset[each] for each in ids]

    def is_in_memory(self) -> bool:
        return _is_in_memory(self._dataset)

    def refresh(self) -> None:
        """Nothing is remembered."""

    def home(self) -> torch.device:
        return device_of(_twin_of(self._dataset)[0] if len(self) else None)

    def fingerprints(self, ids: list[Any], excluded: frozenset[str], gpu: int, meanwhile: Any = None) -> list[int]:
        return _fingerprints(_look_up(self._dataset, ids), excluded, gpu, meanwhile)

    def read(self, excluded: frozenset[str], gpu: int) -> tuple[list[int], Any, dict[Any, Store]]:
        """(all graphs' fingerprints, the first graph, their attributes)"""
        graphs = _look_up(_twin_of(self._dataset), range(len(self)))
        fingerprints = _fingerprints(graphs, excluded, gpu)
        if not all(fingerprints):
            raise TypeError("only plain graphs of tensors, numbers and strings can be checked")
        return fingerprints, graphs[0], read_graphs(graphs, excluded)


def _fingerprints(graphs: list[Any], excluded: frozenset[str], gpu: int, meanwhile: Any = None) -> list[int]:
    ignored = {name for name in excluded if name not in _COUNTING and "node" not in name}
    return C.fingerprints_of_graphs(graphs, _CLASSES, ignored, gpu, meanwhile)


def _is_in_memory(dataset: Any) -> bool:
    kind = type(dataset)
    if kind is Subset:
        return type(dataset.indices) in (list, tuple, range, Tensor, np.ndarray) and _is_in_memory(dataset.dataset)
    if kind is ConcatDataset:
        return all(map(_is_in_memory, dataset.datasets))
    if not isinstance(dataset, InMemoryDataset):
        return kind in (list, tuple)
    is_pygs = all(getattr(kind, name) is own and name not in vars(dataset) for name, own in _READING.items())
    return is_pygs and dataset.transform is None and not hasattr(kind, "__getitems__")


def _look_up(dataset: Any, ids: Sequence[Any]) -> list[Any]:
    """The graphs themselves, where an InMemoryDataset would give shallow copies of those in its cache."""
    if type(dataset) is Subset:
        return _look_up(dataset.dataset, [*map(dataset.indices.__getitem__, ids)])
    if not isinstance(dataset, InMemoryDataset) or (cache := cached_graphs(dataset)) is None:
        return [*map(dataset.__getitem__, ids)]
    places = map(dataset.indices().__getitem__, ids)
    return [graph if (graph := cache[place]) is not None else dataset.get(place) for place in places]


def _twin_of(dataset: Any) -> Any:
    """To read without a trace: a graph in an InMemoryDataset's cache no longer sees its attributes replaced."""
    if type(dataset) is Subset:
        return Subset(_twin_of(dataset.dataset), dataset.indices)
    if type(dataset) is ConcatDataset:
        return ConcatDataset([*map(_twin_of, dataset.datasets)])
    return with_own_cache(dataset) if isinstance(dataset, InMemoryDataset) else dataset
