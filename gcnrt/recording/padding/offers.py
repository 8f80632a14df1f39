"""Which of a step's arguments is a loader's batch that can be padded, as it is at the time of the call."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gcnrt._compat import version_or_none
from gcnrt._pyg import graph_count, storage_of, values_of
from gcnrt.devices import has_kernels
from gcnrt.graph.identity import IdentityCache
from gcnrt.recording.padding.capacity import Capacities


class Offer(NamedTuple):
    """A batch's tensors, with `edge_index` first, and the shapes that they get."""

    batch: Any
    tensors: dict[str, Tensor]
    shapes: list[tuple[int, ...]]
    counts: tuple[int, int]  # The real (nodes, edges).
    sizes: tuple[int, int]  # The padded ones.
    known_graphs: int | None  # Their number, if that is known to be the largest id in `batch` plus one.
    form: Hashable  # What batches must have in common to share a recording.
    capacities: Capacities


class _Origin(NamedTuple):
    capacities: Capacities
    ids: Tensor | None  # The loader's `batch` vector, if its last graph has a node.
    version: int | None


_origins: IdentityCache[_Origin] = IdentityCache()


def offer(batch: Any, capacities: Capacities, has_empty_graphs: bool) -> None:
    """For a homogeneous Batch whose `edge_index` counts the nodes of its `batch` vector."""
    ids = values_of(storage_of(batch))["batch"]
    _origins.put(batch, (), None, _Origin(capacities, None if has_empty_graphs else ids, version_or_none(ids)))


def offer_among(arguments: Iterable[Any]) -> Offer | None:
    """The one batch that can be padded. Two might get the same sizes, and could then not be told apart."""
    batches = [(each, origin) for each in arguments if (origin := _origins.peek(each, (), None))]
    return _offer_of(*batches[0]) if len(batches) == 1 else None


def _offer_of(batch: Any, origin: _Origin) -> Offer | None:
    values, graphs = values_of(storage_of(batch)), graph_count(batch)
    edge_index, ids = values.get("edge_index"), values.get("batch")
    if type(edge_index) is not Tensor or type(ids) is not Tensor or not is_edge_list(edge_index) or ids.dim() != 1:
        return None
    nodes, edges, device = ids.shape[0], edge_index.shape[1], edge_index.device
    if graphs is None or not {nodes, edges}.isdisjoint((0, 1, graphs, graphs + 1)) or not has_kernels(device):
        return None
    if type(stated := values.get("num_nodes", nodes)) is not int or stated != nodes:
        return None
    sizes = origin.capacities.holding(graphs, nodes, edges)
    tensors = {"edge_index": edge_index} | {name: each for name, each in values.items() if isinstance(each, Tensor)}
    shapes, types = [], []
    for name, tensor in tensors.items():
        is_plain = type(tensor) is Tensor and tensor.layout == torch.strided and not tensor.is_nested
        if not is_plain or tensor.requires_grad or tensor.device != device:
            return None
        shape, along = [*tensor.shape], -1 if "index" in name or name == "face" else 0  # PyG's rule.
        if sizes[0] in shape or sizes[1] in shape:
            return None
        if shape and shape[along] in (nodes, edges):
            if tensor is not edge_index and along and is_edge_list(tensor):
                return None  # A layer would take its padding for loops of node 0.
            shape[along] = sizes[shape[along] == edges and (nodes != edges or "edge" in name)]
        shapes.append(tuple(shape))
        types.append(tensor.dtype)
    known_graphs = graphs if ids is origin.ids and version_or_none(ids) == origin.version else None
    form: tuple[Any, ...] = type(batch), device, graphs, known_graphs, sizes, *values, *types, *shapes
    return Offer(batch, tensors, shapes, (nodes, edges), sizes, known_graphs, form, origin.capacities)


def is_edge_list(tensor: Tensor) -> bool:
    """Whether a layer would take it for edges."""
    return tensor.dim() == 2 and tensor.shape[0] == 2 and tensor.dtype in (torch.int64, torch.int32)
