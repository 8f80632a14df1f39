"""Picks a sample's rows out of an attribute, wherever it lives."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt._pyg import values_of
from gcnrt.devices import has_kernels


class CachedRows(NamedTuple):
    """Copies of some rows of a table, on the batches' device."""

    rows: Tensor
    slots: Tensor  # int32: where each row of the table is among them, or -1.


class Attribute(NamedTuple):
    """A value with a slice along `dim` for each node or for each edge."""

    name: str
    value: Any
    of_nodes: bool
    dim: int

    @property
    def length(self) -> int:
        return self.value.shape[self.dim] if isinstance(self.value, (Tensor, np.ndarray)) else len(self.value)

    @property
    def is_features(self) -> bool:
        """Whether it has a row of several numbers for each node."""
        return self.of_nodes and self.dim == 0 and self.value.ndim > 1

    @property
    def is_host_table(self) -> bool:
        """Whether it is plain numbers in host memory, whose rows may travel while the last batch trains."""
        value = self.value
        if isinstance(value, np.ndarray):
            return value.dtype.kind in "biufc"  # No tensor holds text.
        return isinstance(value, Tensor) and value.is_cpu and value.layout == torch.strided and not value.requires_grad

    def select(self, ids: Tensor, cached: CachedRows | None = None) -> Any:
        """On the device of the ids, which are in range."""
        value = self.value
        if self.is_host_table:
            return self._fetch(ids, cached)
        if isinstance(value, (list, tuple)):
            return [value[index] for index in ids.tolist()]
        if isinstance(value, np.ndarray):
            return np.take(value, ids.cpu().numpy(), self.dim)
        if not isinstance(value, Tensor):  # A frame of columns.
            return value[ids.to(value.device)].to(ids.device)
        return _index_select(value, self.dim, ids.to(value.device)).to(ids.device)

    def _fetch(self, ids: Tensor, cached: CachedRows | None) -> Tensor:
        value = self.value
        if isinstance(value, Tensor) and self.dim == 0 and value.is_contiguous() and has_kernels(ids.device):
            holds_values = not value.is_conj() and not value.is_neg()
            if holds_values and (value.is_pinned() if ids.is_cuda else cached is not None):
                return C.fetch_rows(value, ids, *(cached or (None, None)))
        if cached is None:
            return self._staged(ids)
        slots = cached.slots[ids]
        missing = (slots < 0).nonzero().flatten()
        return cached.rows.index_select(0, slots.clamp_(min=0)).index_copy_(0, missing, self._staged(ids[missing]))

    def _staged(self, ids: Tensor) -> Tensor:
        """The host picks the rows."""
        value = self.value
        if isinstance(value, np.ndarray):
            return torch.from_numpy(np.take(value, ids.cpu().numpy(), self.dim)).to(ids.device)
        if not ids.is_cuda:
            return value.index_select(self.dim, ids.cpu()).to(ids.device)
        shape = [len(ids) if dim == self.dim else size for dim, size in enumerate(value.shape)]
        staged = torch.empty(shape, dtype=value.dtype, device="cpu", pin_memory=True)
        return torch.index_select(value, self.dim, ids.cpu(), out=staged).to(ids.device, non_blocking=True)


def _index_select(value: Tensor, dim: int, ids: Tensor) -> Tensor:
    if value.layout in (torch.sparse_csr, torch.sparse_csc):  # torch selects only from COO.
        return value.to_sparse_coo().index_select(dim, ids).to_sparse(layout=value.layout)
    return value.index_select(dim, ids)


def attributes_of(data: Any, store: Any, nodes: int | None, edges: int | None) -> list[Attribute]:
    """Those of a store that belong to nodes or edges, by PyG's own rule. The sampler knows of so many of each."""
    found = []
    for name, value in values_of(store).items():
        if name == "edge_index":
            continue
        of_nodes = nodes is not None and store.is_node_attr(name)
        if not of_nodes and not (edges is not None and store.is_edge_attr(name)):
            continue
        dim = data.__cat_dim__(name, value, store) % value.ndim if isinstance(value, (Tensor, np.ndarray)) else 0
        found.append(Attribute(name, value, of_nodes, dim))
        count, kind = (nodes, "nodes") if of_nodes else (edges, "edges")
        if found[-1].length != count:
            raise ValueError(
                f"{name} is for {found[-1].length} {kind}, but the graph that the loader samples has {count}"
            )
    return found
