"""A whole graph with an owner for each node, from which parts are cut."""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from gcnrt.distributed import store
from gcnrt.distributed.assignment import assign, checked_parts
from gcnrt.distributed.part import Part, PartSizes
from gcnrt.graph import checked_edges


class Partition:
    """A graph divided into P parts, in one process's memory. An edge belongs to the owner of its target.

    Args:
        edge_index: [2, E], sources in row 0.
        owner: [num_nodes], each node's part from 0 to P - 1. By default `assign` chooses. A part may be empty.
        edge_weight: [E], which GCN and GraphConv layers use as they do a Graph's.
        node_data: tensors with a row for each node, by name. `gcnrt train` reads x, y, train_mask, val_mask, test_mask.
        edge_data: tensors with a row for each edge, by name.
        about: anything that JSON can hold, to keep with the parts.

    Attributes:
        parts, owner, about: as given or chosen.
        sizes: a `PartSizes` for each part.
        fingerprint: a checksum of the edges, the owners and the data.

    Example:
        >>> Partition(edge_index, len(x), 4, node_data={"x": x, "y": y}).save("parts")
    """

    def __init__(
        self,
        edge_index: Tensor,
        num_nodes: int,
        parts: int,
        *,
        owner: Tensor | None = None,
        edge_weight: Tensor | None = None,
        node_data: Mapping[str, Tensor] | None = None,
        edge_data: Mapping[str, Tensor] | None = None,
        about: Mapping[str, Any] | None = None,
    ) -> None:
        self.parts, self._edge_index = checked_parts(parts), checked_edges(edge_index, num_nodes)
        edges = self._edge_index.shape[1]
        self._edge_weight = None if edge_weight is None else _rows("edge_weight", edge_weight, edges, "edges", True)
        self._node_data = {name: _rows(name, each, num_nodes, "nodes") for name, each in (node_data or {}).items()}
        self._edge_data = {name: _rows(name, each, edges, "edges") for name, each in (edge_data or {}).items()}
        self.about = json.loads(json.dumps(dict(about or {}), allow_nan=False))
        self.owner = assign(edge_index, num_nodes, parts) if owner is None else _owners(owner, num_nodes, parts)

        sources, targets = self._edge_index
        self._edge_owner = self.owner[targets]
        self._is_cut = self.owner[sources] != self._edge_owner
        # Each row that travels, once for each part that needs it: by that part, then by node.
        wanted = (self._edge_owner[self._is_cut] * num_nodes + sources[self._is_cut]).unique()
        self._receivers, self._travellers = wanted // max(num_nodes, 1), wanted % max(num_nodes, 1)
        counted = self.owner, self._edge_owner, self._edge_owner[self._is_cut], self._receivers
        counts = torch.stack([self._count(each) for each in (*counted, self.owner[self._travellers])], 1)
        self.sizes = [PartSizes(*row) for row in counts.tolist()]
        self.fingerprint = self._fingerprint()

    def part(self, index: int) -> Part:
        """What rank `index` needs, as copies."""
        if not 0 <= index < self.parts:
            raise IndexError(f"index is {index}, but there are {self.parts} parts (0 to {self.parts - 1})")
        nodes, halo = _where(self.owner == index), self._travellers[self._receivers == index]
        halo = halo[self.owner[halo].argsort(stable=True)]
        position = torch.empty(len(self.owner), dtype=torch.int32)
        position[torch.cat([nodes, halo])] = torch.arange(len(nodes) + len(halo), dtype=torch.int32)
        edge_ids = _where(self._edge_owner == index)
        edge_ids = edge_ids[self._is_cut[edge_ids].argsort(stable=True)]
        is_sent = self.owner[self._travellers] == index
        return Part(
            index=index,
            fingerprint=self.fingerprint,
            nodes=nodes,
            halo=halo,
            halo_counts=self._count(self.owner[halo]),
            sent=position[self._travellers[is_sent]].long(),
            sent_counts=self._count(self._receivers[is_sent]),
            edge_index=position[self._edge_index[:, edge_ids]],
            edge_ids=edge_ids,
            edge_weight=None if self._edge_weight is None else self._edge_weight[edge_ids],
            node_data={name: each[nodes] for name, each in self._node_data.items()},
            edge_data={name: each[edge_ids] for name, each in self._edge_data.items()},
            about=self.about,
        )

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Writes a file for each part. However it ends, the folder holds all of the old partition or of the new one.

        Raises:
            PartitionError: if it cannot be written, or holds a partition and `overwrite` is False.
        """
        store.write_parts(folder, map(self.part, range(self.parts)), overwrite)

    def __repr__(self) -> str:
        cut = sum(each.cut_edges for each in self.sizes)
        return f"Partition({len(self.owner)} nodes in {self.parts} parts, {cut} of {len(self._is_cut)} edges cut)"

    def _count(self, owners: Tensor) -> Tensor:
        return owners.bincount(minlength=self.parts)

    def _fingerprint(self) -> str:
        digest = hashlib.sha256()
        named = sorted(self._node_data.items()) + sorted(self._edge_data.items())
        for name, each in [("owner", self.owner), ("edges", self._edge_index), ("weight", self._edge_weight), *named]:
            if each is not None:
                digest.update(ascii((self.parts, name, each.dtype, tuple(each.shape))).encode())
                digest.update(store.as_bytes(each).data)
        return digest.hexdigest()


def _where(mask: Tensor) -> Tensor:
    return mask.nonzero().flatten()


def _rows(name: str, values: Tensor, count: int, of: str, is_flat: bool = False) -> Tensor:
    if not isinstance(name, str):
        raise TypeError(f"the data of the {of} has the key {name!r}, but its keys must be strings")
    if not isinstance(values, Tensor) or values.layout != torch.strided:
        raise TypeError(f"{name} must be a dense tensor")
    if (values.shape if is_flat else values.shape[:1]) != (count,):
        needed = "one value" if is_flat else "a row"
        raise ValueError(f"{name} has shape {list(values.shape)}, but needs {needed} for each of the {count} {of}")
    return values.detach().cpu()


def _owners(owner: Tensor, num_nodes: int, parts: int) -> Tensor:
    owner = _rows("owner", torch.as_tensor(owner), num_nodes, "nodes", True)
    if owner.is_floating_point():
        raise TypeError(f"owner is {owner.dtype}, but must hold integers")
    owner = owner.to(torch.int64, copy=True)
    for node in _where((owner < 0) | (owner >= parts))[:1].tolist():
        raise IndexError(f"owner[{node}] is {int(owner[node])}, but there are {parts} parts (0 to {parts - 1})")
    return owner
