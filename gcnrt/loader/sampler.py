"""Draws the nodes and edges of one batch, on the device that holds the graph."""

import operator
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.devices import has_kernels
from gcnrt.graph import graph_of, native_graph
from gcnrt.graph.cache import attach
from gcnrt.graph.graph import adopt
from gcnrt.graph.identity import outside_of, stamp_of
from gcnrt.graph.inputs import as_edge_index
from gcnrt.graph.leading import note_hops

# Edges of one hop. Up to this many, a GPU would rather work on room that may stay empty than wait for a count.
MOST_UNCOUNTED = {"cuda": 1 << 22, "cpu": 0}
MOST_NEIGHBOURS = 2_000_000_000


class Sample(NamedTuple):
    """The counts are by hop, and the nodes' start with the seeds."""

    n_id: Tensor
    e_id: Tensor
    edge_index: Tensor
    ends: Tensor  # The same edges as int32, for the Graph.
    indptr: Tensor
    node_counts: list[int]
    edge_counts: list[int]

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return self[:5]

    def to(self, device: torch.device) -> "Sample":
        if self.n_id.device == device:
            return self
        moved: list[Any] = [each.to(device, non_blocking=device.type == "cuda") for each in self.tensors]
        return Sample._make([*moved, self.node_counts, self.edge_counts])

    def matches(self, edge_index: Tensor) -> bool:
        """Whether each of its edges is the one that `e_id` names in the whole graph's. It waits for a GPU."""
        whole = as_edge_index(edge_index)
        named = whole.index_select(1, self.e_id.to(whole.device))
        return torch.equal(named.long(), self.n_id[self.edge_index].to(whole.device))


class Sampler:
    """Samples the incoming edges of `edge_index` on `nodes` nodes. It has a copy, which `follow` renews."""

    def __init__(self, edge_index: Tensor, nodes: int, fanouts: Sequence[int], replace: bool) -> None:
        self.num_neighbors, self.replace = checked_fanouts(fanouts), bool(replace)
        self._most_degree = None if -1 in self.num_neighbors else max(self.num_neighbors, default=0)
        self._nodes = nodes
        self._stamp: Hashable = None
        self.follow(edge_index)

    def follow(self, edge_index: Tensor) -> bool:
        """Reads all the edges. Returns whether they differed from the copy."""
        edges = as_edge_index(edge_index)
        edges = edges if has_kernels(edges.device) else edges.cpu()
        has_changed = (stamp := stamp_of(edges)) != self._stamp
        if has_changed:
            self.graph = graph_of(edges, (self._nodes, self._nodes))
        self._stamp, self._outside = stamp, outside_of(edge_index)
        return has_changed

    def seems_to_hold(self, edge_index: Tensor) -> bool:
        """It reads no edge, and so misses some writes. If it is true, a sample's `e_id` is in range."""
        return outside_of(edge_index) == self._outside

    def sample(self, seeds: Tensor, key: int) -> Sample:
        """The seeds must be int64 and in range. The same key gives the same sample on any device."""
        most_uncounted = MOST_UNCOUNTED[seeds.device.type]
        tensors, *counts = C.sample_neighbours(
            native_graph(self.graph), seeds, self.num_neighbors, self.replace, key, most_uncounted
        )
        return Sample._make([*tensors, *counts])

    def attach_graph(self, sample: Sample) -> None:
        """Lets layers on the current stream find the sample's Graph through its `edge_index`."""
        if not has_kernels(sample.n_id.device):
            return
        nodes = len(sample.n_id)
        may_repeat_loops = self.replace or C.has_repeated_loops(native_graph(self.graph))
        structure = C.adopt_sample(sample.ends, sample.indptr, nodes, self._most_degree, may_repeat_loops)
        graph = adopt(structure, nodes, nodes)
        note_hops(graph, sample.node_counts, sample.edge_counts)
        attach(sample.edge_index, graph, is_sample=True)


def checked_fanouts(num_neighbors: Any) -> list[int]:
    if isinstance(num_neighbors, dict):
        raise NotImplementedError("num_neighbors is a dict by edge type, but only homogeneous graphs are sampled")
    try:
        fanouts = [operator.index(each) for each in num_neighbors]
    except TypeError:
        raise TypeError(
            f"num_neighbors is {num_neighbors!r}, but must list an integer for each hop, such as [15, 10]"
        ) from None
    for hop, fanout in enumerate(fanouts):
        if not -1 <= fanout <= MOST_NEIGHBOURS:
            raise ValueError(f"num_neighbors[{hop}] is {fanout}, but must be 0 to {MOST_NEIGHBOURS:,}, or -1 for all")
    return fanouts
