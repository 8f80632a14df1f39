"""Which of a step's arguments is a loader's batch that can be padded, as it is at the time of the call."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gcnrt._compat import version_or_none
from gcnrt._pyg import graph_count, storage_of, values_of
from gcnrt.devices import has_kernels
from gcnrt.graph.identity import IdentityCache
from gcnrt.recording.batches.capacity import Capacities

_NODES, _EDGES = -2, -1  # In a shape. Each is also its place among the sizes.


class Offer(NamedTuple):
    """A batch's tensors, and how they are padded."""

    batch: Any
    tensors: dict[str, Tensor]
    shapes: list[tuple[int, ...]]
    sizes: tuple[int, int]  # The real (nodes, edges).
    capacity: tuple[int, int]  # The padded ones.
    known_graphs: int | None  # Their number, if that is known to be the largest id in `batch` plus one.
    form: Hashable  # What batches must have in common to share a recording.
    capacities: Capacities

    def shapes_at(self, sizes: Sequence[Any]) -> list[list[Any]]:
        return [[sizes[each] if each < 0 else each for each in shape] for shape in self.shapes]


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
    """The one batch that can be padded."""
    batches = [(each, origin) for each in arguments if (origin := _origins.peek(each, (), None))]
    return _offer_of(*batches[0]) if len(batches) == 1 else None


def _offer_of(batch: Any, origin: _Origin) -> Offer | None:
    values, graphs = values_of(storage_of(batch)), graph_count(batch)
    edge_index, ids = values.get("edge_index"), values.get("batch")
    if type(edge_index) is not Tensor or type(ids) is not Tensor or (edge_index.dim(), ids.dim()) != (2, 1):
        return None
    nodes, edges, device = ids.shape[0], edge_index.shape[1], edge_index.device
    if graphs is None or not {nodes, edges}.isdisjoint((0, 1, graphs, graphs + 1)) or not has_kernels(device):
        return None
    if type(stated := values.get("num_nodes", nodes)) is not int or stated != nodes:
        return None
    capacity = origin.capacities.holding(graphs, nodes, edges)
    tensors = {name: each for name, each in values.items() if isinstance(each, Tensor)}
    shapes, types = [], []
    for name, tensor in tensors.items():
        is_plain = type(tensor) is Tensor and tensor.layout == torch.strided and not tensor.is_nested
        if not is_plain or tensor.requires_grad or tensor.device != device:
            return None
        shape, along = [*tensor.shape], -1 if "index" in name or name == "face" else 0  # PyG's rule.
        if shape and shape[along] in (nodes, edges):
            shape[along] = _EDGES if shape[along] == edges and (nodes != edges or "edge" in name) else _NODES
        shapes.append(tuple(shape))
        types.append(tensor.dtype)
    known_graphs = graphs if ids is origin.ids and version_or_none(ids) == origin.version else None
    form: tuple[Any, ...] = type(batch), device, graphs, known_graphs, capacity, *values, *types, *shapes
    return Offer(batch, tensors, shapes, (nodes, edges), capacity, known_graphs, form, origin.capacities)
