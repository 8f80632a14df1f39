"""Mini-batches of one large graph, by sampling the neighbours of some of its nodes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.loader import NeighborLoader as PygNeighborLoader
from torch_geometric.loader import NodeLoader as PygNodeLoader

from gcnrt.loader.assembly import Fields
from gcnrt.loader.seeded import SeededLoader, owner_fields
from gcnrt.sampler import NeighborSampler, arguments
from gcnrt.sampler.population import Population
from gcnrt.sampler.sample import Sample


class NodeLoader(SeededLoader, PygNodeLoader):
    """PyG's `NodeLoader`. With a `gcnrt.sampler.NeighborSampler` its batches are those of `NeighborLoader`."""

    node_sampler: Any

    def __init__(
        self,
        data: Any,
        node_sampler: Any,
        input_nodes: Any = None,
        input_time: Tensor | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        filter_per_worker: bool | None = None,
        custom_cls: Any = None,
        input_id: Tensor | None = None,
        *,
        device: torch.device | str | int | None = None,
        cached_share: float = 0.0,
        **kwargs: Any,
    ) -> None:
        seeds, ids = input_nodes, input_id
        if isinstance(node_sampler, NeighborSampler):
            node_type, nodes, was_mask = arguments.typed_seeds(input_nodes, node_sampler.source.nodes)
            arguments.check_one_each("input_id", input_id, len(nodes), "input nodes")
            arguments.check_one_each("input_time", input_time, len(nodes), "input nodes")
            node_sampler.check_times(node_type, "input_time", input_time)
            seeds = nodes if node_type is None else (node_type, nodes)
            ids, kwargs = nodes if was_mask and ids is None else ids, arguments.for_torch(kwargs, len(nodes))
        others = transform, transform_sampler_output, filter_per_worker, custom_cls
        PygNodeLoader.__init__(self, data, node_sampler, seeds, input_time, *others, ids, **kwargs)
        self.input_nodes, self.input_id = input_nodes, input_id  # Lightning makes a loader for each rank from these.
        self._prepare(node_sampler, PygNodeLoader, device, cached_share)

    def _draw(self, places: Tensor, population: Population, key: int) -> tuple[Sample, Fields]:
        inputs = self.input_data[places]
        sample, (input_id, time) = self.node_sampler.around_nodes(inputs, population, key, self.device)
        fields = owner_fields(sample)
        fields[inputs.input_type] |= {"input_id": input_id.clone(), "seed_time": time, "batch_size": len(places)}
        return sample, fields


class NeighborLoader(NodeLoader, PygNeighborLoader):
    """PyG's `NeighborLoader`. It samples where the edges live, and needs neither pyg-lib nor torch-sparse.

    A batch is like `data`, and its first `batch_size` nodes of the seeds' type are the seeds. It has the sampled rows
    of every attribute, `n_id` and `e_id` (the whole graph's numbers for its nodes and edges), `input_id`,
    `num_sampled_nodes` and `num_sampled_edges`. gcnrt's layers find its Graphs ready, also after `trim_to_layer`.

    Args:
        data: a `Data` or `HeteroData`, which each batch reads as it is then; or a FeatureStore and a GraphStore.
        num_neighbors: how many incoming edges each node gets in each hop, or -1 for all. It may be a dict by edge type.
        input_nodes: the seeds, as node ids or a mask, and by default every node. Of a HeteroData: (type, seeds).
        input_time: each seed's time, by default its own `time_attr`.
        replace: whether an edge may be drawn more than once.
        subgraph_type: "directional" keeps the drawn edges, "bidirectional" adds their reverses, and "induced" has all
            edges between the drawn nodes.
        disjoint: each seed gets nodes of its own, and `batch` says whose they are. Times imply it.
        temporal_strategy: "uniform" draws from the edges that are no later than the seed, and "last" takes the latest.
        time_attr, weight_attr: the attribute with the times of nodes or edges, or with the weights of edges.
        transform: applied to each batch.
        neighbor_sampler: used in place of one made from these arguments.
        device: where batches go. By default the GPU that holds any part of `data`, or else the CPU. Attributes in
            host memory are sent while the last batch trains, and fastest if they are pinned.
        cached_share: this share of the nodes, those drawn most, keep their rows of such attributes on `device`.
        kwargs: as in torch's DataLoader. Its `generator`, by default torch's own for the CPU, also seeds the sampling,
            which is then the same on every device. The arguments for workers have no effect.

    Example:
        >>> loader = gcnrt.loader.NeighborLoader(data.cuda(), [15, 10], data.train_mask, batch_size=1024, shuffle=True)
        >>> for batch in loader:
        ...     logits = model(batch.x, batch.edge_index)[: batch.batch_size]
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        input_nodes: Any = None,
        input_time: Tensor | None = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: Any = None,
        directed: bool = True,
        *,
        device: torch.device | str | int | None = None,
        cached_share: float = 0.0,
        **kwargs: Any,
    ) -> None:
        if neighbor_sampler is None:
            how = subgraph_type, replace, disjoint, temporal_strategy, time_attr, weight_attr
            neighbor_sampler = NeighborSampler(data, num_neighbors, *how, directed=directed)
        others = input_nodes, input_time, transform, transform_sampler_output, filter_per_worker
        super().__init__(data, neighbor_sampler, *others, device=device, cached_share=cached_share, **kwargs)
        self.num_neighbors, self.replace, self.neighbor_sampler = num_neighbors, replace, neighbor_sampler
