"""Reads a data set of graphs into one tensor for each attribute."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gcnrt._pyg import NodeStorage, key_of, values_of


@dataclass
class Column:
    """One attribute of G graphs."""

    values: Tensor  # Each graph's own, joined along `dimension`.
    dimension: int
    lengths: np.ndarray  # [G]
    # [G], or [G, ...] to broadcast against the values: what each graph adds to those of the graphs after it.
    increments: np.ndarray | None = None


@dataclass
class Store:
    """The attributes of homogeneous graphs, or those of one type of node or edge."""

    nodes: np.ndarray | None = None  # [G]
    states_nodes: bool = False  # Whether `num_nodes` is an attribute.
    columns: dict[str, Column] = field(default_factory=dict)
    lists: dict[str, list[str]] = field(default_factory=dict)  # They stay on the host.
    names: list[str] = field(default_factory=list)  # Of both, in a batch's order.


def read_graphs(graphs: Sequence[Any], excluded: Collection[str]) -> dict[Any, Store]:
    """PyG's `Data` or `HeteroData` of tensors, numbers and strings, by the key of each storage.

    It raises if what PyG makes of an attribute would depend on which graphs share a batch.
    """
    first = _form(graphs[0], excluded)
    if any(_form(graph, excluded) != first for graph in graphs):
        raise TypeError("the graphs' attributes differ in name, order or type")
    stores = {}
    for storages in zip(*(graph.stores for graph in graphs), strict=True):
        names = [name for name in storages[0].keys() if name not in excluded and name != "ptr"]
        store = stores[key_of(storages[0])] = Store(states_nodes="num_nodes" in names)
        if isinstance(storages[0], NodeStorage) and storages[0].can_infer_num_nodes:
            store.nodes = np.array([storage.num_nodes or 0 for storage in storages], np.int64)
        if store.states_nodes and (store.nodes is None or type(storages[0]["num_nodes"]) is not int):
            raise TypeError("num_nodes is no count of nodes")
        for name in (name for name in names if name != "num_nodes"):
            values = [storage[name] for storage in storages]
            if isinstance(values[0], str):
                store.lists[name] = values
            else:
                store.columns[name] = _column(name, values, graphs, storages)
    return stores


def _form(graph: Any, excluded: Collection[str]) -> list[Any]:
    form: list[Any] = [type(graph)]
    for storage in graph.stores:
        form += [key_of(storage), isinstance(storage, NodeStorage) and storage.can_infer_num_nodes]
        for name, value in values_of(storage).items():
            if name not in excluded:
                form.append((name, (value.dtype, value.dim(), value.device) if type(value) is Tensor else type(value)))
    return form


def _column(name: str, values: list[Any], graphs: Sequence[Any], storages: Sequence[Any]) -> Column:
    if isinstance(values[0], Tensor):
        dimension = graphs[0].__cat_dim__(name, values[0], storages[0])
        if dimension is None or values[0].dim() == 0:
            values, dimension = [value.unsqueeze(0) for value in values], 0
        joined, lengths = torch.cat(values, dimension), np.array([value.size(dimension) for value in values])
    else:
        joined, dimension, lengths = torch.tensor(values), 0, np.ones(len(values), np.int64)
    increments = np.array(
        [_on_host(graph.__inc__(name, *own)) for graph, *own in zip(graphs, values, storages, strict=True)]
    )
    if increments.ndim == 1 and not increments.any():
        return Column(joined, dimension % joined.dim(), lengths)
    is_promoted = joined.dtype != torch.int64 and (joined.dtype != torch.int32 or increments.ndim > 1)
    if is_promoted or increments.dtype.kind not in "iu":
        raise TypeError(f"adding its increments would change the type of {name!r}")
    return Column(joined, dimension % joined.dim(), lengths, increments.astype(np.int64))


def _on_host(increment: Any) -> Any:
    return increment.cpu().numpy() if isinstance(increment, Tensor) else increment
