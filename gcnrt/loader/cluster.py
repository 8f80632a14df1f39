"""Cluster-GCN's mini-batches (Chiang et al., 2019): the subgraph of a few parts of a graph that METIS has cut."""

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader
from torch_geometric.data import Data
from torch_geometric.loader import ClusterData as PygClusterData
from torch_geometric.loader import ClusterLoader as PygClusterLoader

from gcnrt._pyg import COLLATE_CLUSTERS, PartitionsWith, storage_of
from gcnrt.graph import checked_edges, metis
from gcnrt.graph.inputs import as_edge_index, check_one_of
from gcnrt.loader.assembly import Assembler, Fields
from gcnrt.loader.attributes import attributes_of
from gcnrt.loader.epochs import SamplingLoader, inherits
from gcnrt.sampler import arguments
from gcnrt.sampler.population import Population, Seeds
from gcnrt.sampler.sample import Sample
from gcnrt.sampler.source import Source


class ClusterData(PartitionsWith, PygClusterData):
    """PyG's `ClusterData`, cut by pymetis's METIS in place of pyg-lib's. Each opens what the other saved in `save_dir`.

    Example:
        >>> parts = gcnrt.loader.ClusterData(data.cuda(), num_parts=1500)
        >>> loader = gcnrt.loader.ClusterLoader(parts, batch_size=20, shuffle=True)
    """

    def __init__(
        self,
        data: Any,
        num_parts: int,
        recursive: bool = False,
        save_dir: str | None = None,
        filename: str | None = None,
        log: bool = True,
        keep_inter_cluster_edges: bool = False,
        sparse_format: str = "csr",
    ) -> None:
        arguments.check_homogeneous(data)
        check_one_of("sparse_format", sparse_format, ("csr", "csc"))
        parts = arguments.at_least("num_parts", num_parts, 1)
        super().__init__(data, parts, recursive, save_dir, filename, log, keep_inter_cluster_edges, sparse_format)

    def parts_of(self, edge_index: Tensor, nodes: int) -> Tensor:
        """Each node's. An edge counts whichever way it points."""
        from scipy.sparse import csr_array  # It takes a tenth of a second, which no other loader needs.

        sources, targets = checked_edges(edge_index, nodes).numpy()
        if self.num_parts == 1 or nodes <= self.num_parts:
            return torch.arange(nodes, device=edge_index.device) % self.num_parts
        joins = sources != targets
        links = csr_array((np.ones(joins.sum(), bool), (targets[joins], sources[joins])), (nodes, nodes))
        links = links + links.T
        parts = metis.cut(links.indptr, links.indices, links.data, np.ones((nodes, 1)), self.num_parts, self.recursive)
        return torch.from_numpy(parts).to(edge_index.device, torch.int64)

    def permuted(self, data: Any, partition: Any) -> Any:
        """Its attributes in the partition's order, each where it was. A saved partition may be from another device."""
        edge_index = as_edge_index(data.edge_index)
        moved = {name: value.to(edge_index.device) for name, value in vars(partition).items() if torch.is_tensor(value)}
        self.partition = partition = dataclasses.replace(partition, **moved)
        self._check_fit(data, edge_index, partition)
        permuted = copy.copy(data)
        for each in attributes_of(data, storage_of(data), data.num_nodes, edge_index.shape[1]):
            order, is_tensor = (
                partition.node_perm if each.of_nodes else partition.edge_perm,
                torch.is_tensor(each.value),
            )
            rows = each.select(order.to(each.value.device if is_tensor else "cpu"))
            permuted[each.name] = rows.pin_memory() if is_tensor and each.value.is_pinned() else rows
        permuted.edge_index = None
        return permuted

    def _check_fit(self, data: Any, edge_index: Tensor, partition: Any) -> None:
        fits = (len(partition.node_perm), len(partition.edge_perm)) == (data.num_nodes, edge_index.shape[1])
        if fits:
            saved = partition.node_perm[_edges_of(partition)]
            fits = torch.equal(saved, edge_index[:, partition.edge_perm].long())
        if not fits or partition.sparse_format != self.sparse_format:
            raise ValueError(
                "the partition in save_dir is of another graph or sparse_format. Delete it, or name another"
            )


class ClusterLoader(SamplingLoader, PygClusterLoader):
    """PyG's `ClusterLoader`: the nodes of `batch_size` parts, with all edges between them.

    Args:
        device, kwargs: as in `NeighborLoader`.
    """

    def __init__(self, cluster_data: Any, *, device: torch.device | str | int | None = None, **kwargs: Any) -> None:
        if not isinstance(cluster_data, PygClusterData):
            raise TypeError(f"cluster_data is a {type(cluster_data).__name__}, but must be a ClusterData")
        self.cluster_data, partition = cluster_data, cluster_data.partition
        self._edge_index = _edges_of(partition).int()
        graph = Data(edge_index=self._edge_index, num_nodes=len(partition.node_perm))
        self._assembler = Assembler(self.data, Source(graph, is_reversed=partition.sparse_format == "csr"), device)
        self._starts, self.device = partition.partptr.cpu(), self._assembler.device
        PygClusterLoader.__init__(self, cluster_data, **arguments.for_torch(kwargs, len(cluster_data)))

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return super().__iter__() if inherits(self, PygClusterLoader, COLLATE_CLUSTERS) else DataLoader.__iter__(self)

    @property
    def data(self) -> Any:  # type: ignore[override]
        """With its edges, from which PyG tells the attributes that belong to them."""
        data = copy.copy(self.cluster_data.data)
        data.edge_index = self._edge_index
        return data

    def _draw(self, places: Tensor, population: Population, key: int) -> tuple[Sample, Fields]:
        bounds = zip(self._starts[places].tolist(), self._starts[places + 1].tolist(), strict=True)
        nodes = torch.cat([torch.arange(*each, device=population.device) for each in bounds])
        return Sample(population, population.induce(Seeds({None: nodes})), self.device), {}


def _edges_of(partition: Any) -> Tensor:
    """In its own order and numbers."""
    rows = torch.repeat_interleave(partition.indptr.diff(), output_size=len(partition.index))
    return torch.stack([rows, partition.index] if partition.sparse_format == "csr" else [partition.index, rows]).long()
