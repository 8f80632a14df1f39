"""What every reader returns."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .encodings import Encoding

MASKS = ("train_mask", "val_mask", "test_mask")
_LEVELS = {
    "node": ("x", "node_type"),
    "edge": ("edge_weight", "edge_attr", "edge_type", "edge_split"),
    "label": ("y", *MASKS),
}


@dataclass(eq=False, repr=False)
class Dataset:
    """A graph of N nodes and E edges, or a collection of G graphs stored as one, with whatever came with it.

    Attributes:
        name: What to call it. A stand-in's ends in ``~``.
        edge_index: int64 ``[2, E]``, sources in row 0. An undirected edge is there in both directions.
        num_nodes: N.
        edge_weight: float32 ``[E]``.
        x: float32 ``[N, F]``.
        y: int64 ``[N]`` classes from 0, with -1 for "no label"; or float32 targets ``[N]`` or ``[N, tasks]``.
            In a collection it has G rows instead.
        train_mask: bool, as long as ``y``; likewise ``val_mask`` and ``test_mask``. Any of them may be missing.
        edge_type: int64 ``[E]``, from 0.
        node_type: int64 ``[N]``, from 0.
        graph_ptr: int64 ``[G + 1]``; graph g of a collection owns nodes ``graph_ptr[g]`` up to ``graph_ptr[g + 1]``.
        node_ids: ``[N]`` numbers or strings, the id that each node has in the file. None if none was changed.
        notes: What the reader inferred, skipped or changed, one sentence each. They may quote the file.
        stand_in: Whether the graph is generated in place of a published one.
        edge_attr: float32 ``[E, D]`` edge features.
        edge_split: int8 ``[E]``, for triples that came in three files: 0 train, 1 validation, 2 test.
        edge_type_names: What each edge type is called in the file.
        class_names: What each class is called in the file, if the classes were renumbered.
        published_widths: (features, classes) of a named graph, for timing it when it comes without them.
        feature_names: What each column of ``x`` is called, if it is from a table with a header.
        node_type_names: What each node type is called in the file, such as the columns "userId" and "movieId".
        encodings: How the columns of a table of nodes became ``x``.
        feature_centres: What ``recentre`` subtracted from the first columns of ``x``, if it changed any.
        id_format: A format such as "03d" or "+d", if an edge list writes its numeric ids as 007 or +49.
        label_names: What each column of ``y`` is called, if it is from a table; "" without a header.
        integer_fields: Which of "x" and "edge_attr" OGB gives as integers, such as the codes of atoms and bonds.
        columns: What the headers call the "source", "target", "weight" and "relation" of an edge list, and the "id"
            of each table of features.
    """

    name: str
    edge_index: Tensor
    num_nodes: int
    edge_weight: Tensor | None = None
    x: Tensor | None = None
    y: Tensor | None = None
    train_mask: Tensor | None = None
    val_mask: Tensor | None = None
    test_mask: Tensor | None = None
    edge_type: Tensor | None = None
    node_type: Tensor | None = None
    graph_ptr: Tensor | None = None
    node_ids: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)
    stand_in: bool = False
    edge_attr: Tensor | None = None
    edge_split: Tensor | None = None
    edge_type_names: list[str] | None = None
    class_names: list[str] | None = None
    published_widths: tuple[int, int] | None = None
    feature_names: list[str] | None = None
    node_type_names: list[str] | None = None
    encodings: list[Encoding] | None = None
    feature_centres: list[float] | None = None
    label_names: list[str] | None = None
    id_format: str | None = None
    integer_fields: tuple[str, ...] = ()
    columns: dict[str, list[str]] = field(default_factory=dict)

    @property
    def num_edges(self) -> int:
        return self.edge_index.shape[1]

    @property
    def num_graphs(self) -> int:
        return 1 if self.graph_ptr is None else len(self.graph_ptr) - 1

    @property
    def num_classes(self) -> int | None:
        """None unless ``y`` holds classes."""
        if self.y is None or self.y.is_floating_point() or self.y.numel() == 0:
            return None
        return int(self.y.max()) + 1

    @property
    def labels_graphs(self) -> bool:
        """Whether ``y`` and the masks have a row per graph of a collection, not per node."""
        return self.y is not None and self.graph_ptr is not None and len(self.y) == self.num_graphs

    @property
    def has_two_kinds(self) -> bool:
        """Whether the nodes are of two types that each have ids of their own, such as users and then items."""
        types = self.node_type
        return types is not None and self.node_ids is not None and types.unique_consecutive().tolist() == [0, 1]

    @property
    def batch(self) -> Tensor | None:
        """int64 ``[N]``, the graph that each node of a collection belongs to."""
        return None if self.graph_ptr is None else torch.repeat_interleave(self.graph_ptr.diff())

    def __len__(self) -> int:
        return self.num_graphs

    def select(self, graphs: Tensor | list[int] | slice) -> Dataset:
        """The collection of only these graphs, given as ids, a mask such as ``train_mask``, or a slice."""
        if self.graph_ptr is None:
            raise ValueError(f"{self.name} is one graph, not a collection to select from")
        ids = torch.arange(self.num_graphs, device=self.graph_ptr.device)[graphs].reshape(-1)
        owners = edge_owners(self)
        nodes, graph_ptr = _members(self.graph_ptr.diff(), ids)
        positions, edge_ptr = _members(owners.bincount(minlength=self.num_graphs), ids)
        rows = {"node": nodes, "edge": owners.argsort(stable=True)[positions], "graph": ids}
        shifts = (graph_ptr[:-1] - self.graph_ptr[ids]).repeat_interleave(edge_ptr.diff())
        return replace(
            self,
            edge_index=self.edge_index[:, rows["edge"]] + shifts,
            num_nodes=len(nodes),
            graph_ptr=graph_ptr,
            node_ids=None if self.node_ids is None else self.node_ids[nodes.cpu().numpy()],
            notes=list(self.notes),
            **{name: getattr(self, name)[rows[level]] for name, level in levels_of(self).items()},
        )

    def to(self, device: torch.device | str) -> Dataset:
        """The same data set with its tensors on `device`."""
        moved: dict[str, Any] = {name: tensor.to(device) for name, tensor in self._tensors().items()}
        return replace(self, notes=list(self.notes), **moved)

    def to_pyg(self) -> Any:
        """A ``torch_geometric.data.Data`` that shares these tensors. A collection's has ``batch`` and ``ptr``.

        The `integer_fields` are copied as int64, which OGB's encoders of atoms and bonds look up.
        """
        if find_spec("torch_geometric") is None:
            raise ImportError("to_pyg() needs PyG: pip install torch_geometric")
        from torch_geometric.data import Data

        tensors = self._tensors()
        for name in tensors.keys() & self.integer_fields:
            if torch.equal(codes := tensors[name].long(), tensors[name]):  # unless they were scaled or replaced
                tensors[name] = codes
        if (batch := self.batch) is not None:
            tensors.update(ptr=tensors.pop("graph_ptr"), batch=batch)
        return Data(num_nodes=self.num_nodes, **tensors)

    def _tensors(self) -> dict[str, Tensor]:
        return {f.name: value for f in fields(self) if isinstance(value := getattr(self, f.name), Tensor)}

    def __repr__(self) -> str:
        shapes = "".join(f", {name}={list(t.shape)}" for name, t in self._tensors().items() if name != "edge_index")
        label = ", stand-in" if self.stand_in else ""
        return f"Dataset({self.name!r}{label}, {self.num_nodes:,} nodes, {self.num_edges:,} edges{shapes})"


def levels_of(data: Dataset) -> dict[str, str]:
    """For each tensor that the data set has, beside its edges: "node", "edge" or "graph", whichever has one row."""
    label = "graph" if data.labels_graphs else "node"
    levels = {name: label if level == "label" else level for level, names in _LEVELS.items() for name in names}
    return {name: level for name, level in levels.items() if getattr(data, name) is not None}


def edge_owners(data: Dataset) -> Tensor:
    """int64 ``[E]``, the graph that each edge belongs to."""
    assert data.graph_ptr is not None
    sources, targets = torch.searchsorted(data.graph_ptr, data.edge_index.contiguous(), right=True) - 1
    if (outside := (sources != targets) | (sources < 0) | (sources >= data.num_graphs)).any():
        edge = int(outside.nonzero()[0])
        raise IndexError(f"edge {edge} of {data.name} joins {data.edge_index[:, edge].tolist()}, which no graph holds")
    return sources


def _members(counts: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
    """(the items of these graphs in turn, where each graph starts among them), given every graph's count."""
    offsets = torch.nn.functional.pad(counts[ids].cumsum(0), (1, 0))
    shifts = ((counts.cumsum(0) - counts)[ids] - offsets[:-1]).repeat_interleave(counts[ids])
    return torch.arange(len(shifts), device=shifts.device) + shifts, offsets
