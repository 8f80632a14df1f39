"""A data set on a device, from which one kernel makes PyG's Batch of any of its graphs."""

import copy
import dataclasses
import functools
import math
from collections.abc import Collection as Names
from typing import Any

import numpy as np
import torch

from gcnrt._native import C
from gcnrt._pyg import key_of, set_collation, set_node_counts, values_of
from gcnrt.graph.moving import when_moved
from gcnrt.loader.collation.adjacency import Adjacency
from gcnrt.loader.collation.columns import Column, Store
from gcnrt.loader.collation.layout import EDGES, GRAPHS, NO_TALLY, NODES
from gcnrt.loader.collation.separation import PerAttribute, increments_of, slices_of
from gcnrt.ops.pooling import vouch_sorted


class Collection:
    """G graphs. `template` is PyG's batch of one of them, which shows the storages and the order of their attributes.

    Attributes:
        sizes: [G] counts of nodes, and of edges.
        adjacency: None unless the graphs are homogeneous, with an ordinary `edge_index`.
    """

    def __init__(
        self, template: Any, stores: dict[Any, Store], count: int, followed: Names[str], device: torch.device
    ) -> None:
        self.device, self._template = device, template
        self._stores = {key_of(storage): stores[key_of(storage)] for storage in template.stores}
        self._places: list[tuple[int, str]] = []  # For each of the first fields, its storage's number and its name.
        self._fields: list[C.Field] = []
        whole = stores[None] if len(stores) == 1 else Store()
        edges, nothing = _edges_of(whole), np.zeros(count, np.int64)
        self.sizes = nothing if whole.nodes is None else whole.nodes, nothing if edges is None else edges.lengths
        self.has_empty_graphs = not self.sizes[0].all()
        self._tallies = [nothing + 1, *self.sizes]
        for number, (storage, store) in enumerate(zip(template.stores, self._stores.values(), strict=True)):
            for name, column in store.columns.items():
                self._add_column(number, name, column)
                if name in followed:
                    self._add_membership(number, f"{name}_", self._tally(column.lengths))
            for name in filter(followed.__contains__, store.lists):
                self._add_membership(number, f"{name}_", GRAPHS)
            if store.nodes is not None:
                self._add_membership(number, "", self._tally(store.nodes))
            store.names = [name for name in values_of(storage) if name in store.columns or name in store.lists]
            values_of(storage).update(dict.fromkeys(values_of(storage)))
        self._counts = torch.from_numpy(np.stack(self._tallies, 1))
        self._stored = torch.from_numpy(np.pad(np.stack(self._tallies).cumsum(1), ((0, 0), (1, 0)))).to(device)
        self.adjacency = None
        if edges is not None:
            counts = self._stored[[NODES, EDGES]].diff()
            self.adjacency = Adjacency(edges.values.to(device), counts[0], counts[1])
            self._fields += self.adjacency.fields
        for store in stores.values():  # Only the fields need the values, and they have copies on the device.
            store.columns = {name: dataclasses.replace(it, values=torch.empty(0)) for name, it in store.columns.items()}

    def batch(self, ids: list[int], for_layers: bool) -> Any:
        """Exactly what PyG's DataLoader gives. `for_layers` puts the Graph of its `edge_index` in their cache."""
        fields = self._fields if for_layers else self._fields[: len(self._places)]
        tensors, batch = C.collate(fields, self._stored, self._counts, ids), copy.copy(self._template)
        storages = batch.stores
        for (number, name), tensor in zip(self._places, tensors, strict=False):
            values_of(storages[number])[name] = tensor
        for storage, store in zip(storages, self._stores.values(), strict=True):
            for name, values in store.lists.items():
                values_of(storage)[name] = [*map(values.__getitem__, ids)]
            if store.states_nodes and store.nodes is not None:
                set_node_counts(storage, store.nodes[ids].tolist())
        slices, increments = (PerAttribute(self._stores, ids, each) for each in (slices_of, increments_of))
        set_collation(storages[0], len(ids), slices, increments)
        if for_layers and not self.has_empty_graphs:
            vouch_sorted(membership := values_of(storages[0])["batch"], len(ids))
            when_moved(membership, functools.partial(vouch_sorted, count=len(ids)))
        if for_layers and self.adjacency is not None:
            attach = functools.partial(self.adjacency.attach, tensors[-2], tensors[-1])
            attach(edge_index := values_of(storages[0])["edge_index"])
            when_moved(edge_index, attach)
        return batch

    def _tally(self, counts: np.ndarray) -> int:
        for tally, known in enumerate(self._tallies):
            if np.array_equal(known, counts):
                return tally
        self._tallies.append(counts)
        return len(self._tallies) - 1

    def _add_column(self, number: int, name: str, column: Column) -> None:
        values, dimension, length = column.values, column.dimension, self._tally(column.lengths)
        increments = [NO_TALLY] * math.prod(values.shape[:dimension])
        if column.increments is not None:
            increments = [self._tally(each) for each in _increments_by_strip(column)]
        self._places.append((number, name))
        self._fields.append(C.Field(values.to(self.device, copy=True), dimension, length, False, increments))

    def _add_membership(self, number: int, prefix: str, length: int) -> None:
        zeros = torch.empty(0, dtype=torch.int64, device=self.device)
        self._places += [(number, f"{prefix}batch"), (number, f"{prefix}ptr")]
        self._fields += [C.Field(zeros, 0, length, False, [GRAPHS]), C.Field(zeros, 0, GRAPHS, True, [length])]


def _edges_of(store: Store) -> Column | None:
    """The `edge_index`, if it is an ordinary one."""
    column = store.columns.get("edge_index")
    if column is None or store.nodes is None or column.dimension != 1 or column.values.shape[:-1] != (2,):
        return None
    return column if column.increments is not None and np.array_equal(column.increments, store.nodes) else None


def _increments_by_strip(column: Column) -> np.ndarray:
    """[strips, G]. Increments that differ within a strip raise ValueError."""
    assert column.increments is not None
    outer, rank = column.values.shape[: column.dimension], column.values.dim()
    by_graph = column.increments.reshape(-1, *[1] * (rank + 1 - column.increments.ndim), *column.increments.shape[1:])
    spread = np.broadcast_to(by_graph, (len(by_graph), *outer, *[1] * (rank - len(outer))))
    return spread.reshape(len(by_graph), -1).T
