"""Picks a sample's rows out of the attributes of a `Data`, wherever each of them lives."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.devices import has_kernels
from gcnrt.loader.sampler import Sample


class Attribute(NamedTuple):
    """A value with a slice along `dim` for each node or edge. `ids` names the field of a Sample that picks them."""

    name: str
    value: Any
    ids: str
    dim: int

    def travels_to(self, device: torch.device) -> bool:
        """Whether its rows go from the host to a GPU, which they may do while the last batch trains."""
        value = self.value
        is_plain = isinstance(value, Tensor) and value.layout == torch.strided and not value.requires_grad
        return device.type == "cuda" and is_plain and value.is_cpu

    def select(self, sample: Sample, device: torch.device) -> Any:
        value, ids = self.value, getattr(sample, self.ids)
        if isinstance(value, (list, tuple)):
            return [value[index] for index in ids.tolist()]
        if isinstance(value, np.ndarray):
            rows = np.take(value, ids.cpu().numpy(), self.dim)
            return torch.from_numpy(rows).to(device) if rows.dtype.kind in "biufc" else rows  # No tensor holds text.
        if not isinstance(value, Tensor):  # A frame of columns.
            return value[ids.to(value.device)].to(device)
        if not self.travels_to(device):
            return _index_select(value, self.dim, ids.to(value.device)).to(device)
        if self.dim == 0 and value.is_contiguous() and value.is_pinned() and has_kernels(device):
            return C.fetch_rows(value, ids.to(device, non_blocking=True))
        shape = [len(ids) if dim == self.dim else size for dim, size in enumerate(value.shape)]
        staged = torch.empty(shape, dtype=value.dtype, pin_memory=True)
        return torch.index_select(value, self.dim, ids.cpu(), out=staged).to(device, non_blocking=True)


def _index_select(value: Tensor, dim: int, ids: Tensor) -> Tensor:
    if value.layout in (torch.sparse_csr, torch.sparse_csc):  # torch selects only from COO.
        return value.to_sparse_coo().index_select(dim, ids).to_sparse(layout=value.layout)
    return value.index_select(dim, ids)


def attributes_of(data: Any, nodes: int) -> list[Attribute]:
    """Those that belong to nodes or edges, by PyG's own rule. The seeds were checked against `nodes`."""
    if data.num_nodes != nodes:
        raise ValueError(
            f"data has {data.num_nodes} nodes now, but had {nodes} when the loader was made. Make a new one"
        )
    found = []
    for name, value in data.items():
        ids = "n_id" if data.is_node_attr(name) else "e_id" if data.is_edge_attr(name) else None
        if ids is not None and name != "edge_index":
            dim = data.__cat_dim__(name, value) % value.ndim if isinstance(value, (Tensor, np.ndarray)) else 0
            found.append(Attribute(name, value, ids, dim))
    return found
