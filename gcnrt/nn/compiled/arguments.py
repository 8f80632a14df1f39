"""Sorts the arguments of `propagate` by where they live: at sources, at targets, at edges, or nowhere."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from gcnrt._pyg import note_size, sizes_of
from gcnrt.devices import has_kernels, why_no_kernels
from gcnrt.nn.compiled.fallback import COUNTS, SOURCE_IDS, TARGET_IDS
from gcnrt.nn.edges import REVERSED
from gcnrt.nn.pyg import EdgeIndex
from gcnrt.ops.primitive import PLAIN_TENSORS


class Unsuited(Exception):
    """This call is left to PyG. The text says why, as a clause."""


@dataclass
class Arguments:
    """Those of `message`, by its own names for them, and the graph's numbers of sources and targets."""

    sources: dict[str, Tensor] = field(default_factory=dict)
    targets: dict[str, Tensor] = field(default_factory=dict)
    edges: dict[str, Tensor] = field(default_factory=dict)
    shared: dict[str, Any] = field(default_factory=dict)
    counts: tuple[int, int] = (0, 0)


def sort_arguments(layer: Any, names: list[str], edge_index: Any, keywords: dict[str, Any]) -> Arguments:
    """`names` are the parameters of `message`. Sizes that contradict each other raise PyG's own errors."""
    _check_edges(layer, edge_index)
    size = sizes_of(layer, edge_index, keywords.get("size"))  # By row of edge_index.
    source_row, target_row = (1, 0) if layer.flow == REVERSED else (0, 1)
    result = Arguments()
    for name in names:
        if name in TARGET_IDS or name in SOURCE_IDS:
            ids = edge_index.as_tensor() if isinstance(edge_index, EdgeIndex) else edge_index
            result.edges[name] = ids[target_row if name in TARGET_IDS else source_row]
        elif name in COUNTS or name == "ptr":
            continue
        elif name.endswith(("_i", "_j")):
            row, place = (source_row, result.sources) if name.endswith("_j") else (target_row, result.targets)
            value = _node_value(layer, name[:-2], keywords, row, size)
            (result.shared if value is None else place)[name] = value
        elif name in keywords:
            value = keywords[name]
            if isinstance(value, Tensor) and value.dim() and value.shape[0] == edge_index.shape[1]:
                result.edges[name] = _checked(name, value)
            else:
                result.shared[name] = value
    if size[source_row] is None:
        raise Unsuited("nothing that its message takes gives the number of sources")
    result.counts = size[source_row], size[source_row] if size[target_row] is None else size[target_row]
    return result


def _check_edges(layer: Any, edge_index: Any) -> None:
    if not isinstance(edge_index, Tensor) or edge_index.layout != torch.strided:
        raise Unsuited("its edges are a sparse matrix, and not an edge_index")
    if edge_index.dtype not in (torch.int64, torch.int32) or edge_index.dim() != 2 or not edge_index.numel():
        raise Unsuited("its edge_index is empty, or is not a matrix of int64 or int32")
    if not has_kernels(edge_index.device):
        raise Unsuited(f"its edges are on {why_no_kernels(edge_index.device)}")
    is_sorted = isinstance(edge_index, EdgeIndex) and edge_index.is_sorted_by_col
    if is_sorted and layer.fuse and layer.SUPPORTS_FUSED_EDGE_INDEX:
        raise Unsuited("PyG calls its message_and_aggregate for a sorted EdgeIndex")


def _node_value(layer: Any, name: str, keywords: dict[str, Any], row: int, size: list[int | None]) -> Any:
    """The tensor that this row of edge_index indexes, or None. It enters what it learns in `size`."""
    if name not in keywords:
        raise Unsuited(f"propagate was not given {name}")
    value = keywords[name]
    if isinstance(value, (tuple, list)) and len(value) == 2:
        if layer.flow == REVERSED and value[0] is not value[1]:
            raise Unsuited(f"it has a pair of features and its flow is {REVERSED!r}")
        if isinstance(value[1 - row], Tensor):
            note_size(layer, size, 1 - row, value[1 - row])
        value = value[row]
    if value is None:
        return None
    if layer.node_dim not in (0, -_checked(name, value).dim()) or not value.dim():
        raise Unsuited(f"its node_dim is {layer.node_dim}, which is not the first dimension of {name}")
    note_size(layer, size, row, value)
    return value


def _checked(name: str, value: Any) -> Tensor:
    if type(value) not in PLAIN_TENSORS or value.layout != torch.strided or value.is_complex():
        raise Unsuited(f"its {name} is not a plain, dense, real tensor")
    return value
