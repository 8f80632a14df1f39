"""Offers a loader's batches to `capture`, which pads them if graphs differ in size."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from gcnrt._pyg import BaseData, collation_of, storage_of, values_of
from gcnrt.devices import has_kernels
from gcnrt.ops.pooling import vouch_sorted
from gcnrt.recording.batches import Capacities, offer


class Sizes:
    """The first graphs that differ in size set the capacities, so that all batches share recordings."""

    def __init__(self) -> None:
        self._capacities: Capacities | None = None
        self._uniform: np.ndarray | None = None

    def offer(self, batch: Any, nodes: np.ndarray, edges: np.ndarray, has_empty_graphs: bool) -> None:
        """The counts are those of the batch's graphs, or of more like them."""
        if self._capacities is None and nodes is not self._uniform:
            if np.ptp(nodes) or np.ptp(edges):
                self._capacities = Capacities(nodes, edges)
            self._uniform = nodes
        if self._capacities is not None:
            offer(batch, self._capacities, has_empty_graphs)

    def was_replayed(self) -> bool:
        """Whether the batch before went to a replay, as the next then will. A replay builds its own Graph."""
        if self._capacities is None:
            return False
        was_replayed, self._capacities.is_replayed = self._capacities.is_replayed, False
        return was_replayed

    def offer_collated(self, batch: Any, collated: Any) -> None:
        """`batch` is what PyG has `collated`, on its device. Its edges must count the nodes that `batch.batch` does."""
        if not isinstance(batch, Batch) or not isinstance(batch, Data) or not has_kernels(device_of(batch)):
            return
        offsets, (slices, increments) = storage_of(collated).get("ptr"), collation_of(collated, "edge_index")
        if offsets is None or not isinstance(increments, Tensor):
            return
        if not torch.equal(increments.cpu(), (offsets := offsets.cpu())[:-1]):
            return
        nodes, edges = offsets.diff().numpy(), slices.diff().cpu().numpy()
        if nodes.all():
            vouch_sorted(batch.batch, len(nodes))
        self.offer(batch, nodes, edges, not nodes.all())


def device_of(graph: Any) -> torch.device:
    """That of the first of its tensors that is not on the CPU, or else the CPU."""
    storages = graph.stores if isinstance(graph, BaseData) else ()
    values = (value for storage in storages for value in values_of(storage).values())
    return next((each.device for each in values if isinstance(each, Tensor) and not each.is_cpu), torch.device("cpu"))
