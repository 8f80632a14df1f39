"""Mini-batches of one large graph, by sampling the neighbours of both ends of some links."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.loader import LinkLoader as PygLinkLoader
from torch_geometric.loader import LinkNeighborLoader as PygLinkNeighborLoader

from gcnrt.loader.assembly import Fields
from gcnrt.loader.seeded import SeededLoader, owner_fields
from gcnrt.sampler import NeighborSampler, arguments
from gcnrt.sampler.population import Population, ends_of
from gcnrt.sampler.sample import Sample


class LinkLoader(SeededLoader, PygLinkLoader):
    """PyG's `LinkLoader`. With a `gcnrt.sampler.NeighborSampler` its batches are those of `LinkNeighborLoader`."""

    def __init__(
        self,
        data: Any,
        link_sampler: Any,
        edge_label_index: Any = None,
        edge_label: Tensor | None = None,
        edge_label_time: Tensor | None = None,
        neg_sampling: Any = None,
        neg_sampling_ratio: float | None = None,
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
        given, label, is_ours = edge_label_index, edge_label, isinstance(link_sampler, NeighborSampler)
        if is_ours:
            source = link_sampler.source
            link_type, links = arguments.typed_links(source.data, edge_label_index, source.nodes)
            count = links.shape[1]
            arguments.check_one_each("input_id", input_id, count, "links")
            arguments.check_one_each("edge_label", edge_label, count, "links", is_flat=False)
            arguments.check_one_each("edge_label_time", edge_label_time, count, "links")
            link_sampler.check_times(link_type, "edge_label_time", edge_label_time)
            given, kwargs = links if link_type is None else (link_type, links), arguments.for_torch(kwargs, count)
            data, whole, label = source.data, data, edge_label if count else None  # PyG takes the least label.
        others = neg_sampling, neg_sampling_ratio, transform, transform_sampler_output, filter_per_worker, custom_cls
        PygLinkLoader.__init__(self, data, link_sampler, given, label, edge_label_time, *others, input_id, **kwargs)
        if is_ours:
            self.data = whole
            link_sampler.negatives(link_type, self.neg_sampling)  # It checks the weights.
        # Lightning makes a loader for each rank from these.
        self.edge_label_index, self.edge_label, self.edge_label_time = edge_label_index, edge_label, edge_label_time
        self.input_id = input_id
        self._prepare(link_sampler, PygLinkLoader, device, cached_share)

    def _draw(self, places: Tensor, population: Population, key: int) -> tuple[Sample, Fields]:
        inputs, wanted = self.input_data[places], self.neg_sampling
        sample, (input_id, *found, time) = self.link_sampler.around_links(inputs, wanted, population, key, self.device)
        fields = owner_fields(sample)
        of_links = fields.setdefault(inputs.input_type, {})
        of_links["input_id"] = input_id.clone()
        if wanted is None or wanted.is_binary():
            of_links |= {"edge_label_index": found[0], "edge_label": found[1], "edge_label_time": time}
            return sample, fields
        source, target = ends_of(inputs.input_type)
        of_links |= {"edge_label_index": None, "edge_label_time": None}
        fields[source] |= {"src_index": found[0], "seed_time": time}
        fields[target] |= {"dst_pos_index": found[1], "dst_neg_index": found[2], "seed_time": time}
        return sample, fields


class LinkNeighborLoader(LinkLoader, PygLinkNeighborLoader):
    """PyG's `LinkNeighborLoader`. It samples where the edges live, and needs neither pyg-lib nor torch-sparse.

    A batch is as from `NeighborLoader`, around both ends of `batch_size` links. It has their `input_id`, and
    `edge_label_index` in its own numbers, `edge_label` and `edge_label_time`. With triplets it has `src_index`,
    `dst_pos_index`, `dst_neg_index` and `seed_time` instead. The links stay in the graph that is sampled.

    Args:
        edge_label_index: [2, links], by default the graph's edges. Of a HeteroData: (edge type, links).
        edge_label: a label for each link. With binary negatives, which get 0, labels from 0 are raised by one.
        edge_label_time: each link's time. It is needed exactly if there is a `time_attr`.
        neg_sampling: "binary", "triplet", or a NegativeSampling or its dict: `amount` negatives for each link, whose
            ends are drawn by `src_weight` and `dst_weight`. As in PyG, a negative may be a real edge.
        neg_sampling_ratio: the `amount` of binary negatives.
        kwargs: these and the other arguments are those of `NeighborLoader`.

    Example:
        >>> loader = gcnrt.loader.LinkNeighborLoader(data.cuda(), [15, 10], neg_sampling="binary", batch_size=1024)
        >>> for batch in loader:
        ...     sources, targets = model(batch.x, batch.edge_index)[batch.edge_label_index]
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        edge_label_index: Any = None,
        edge_label: Tensor | None = None,
        edge_label_time: Tensor | None = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        neg_sampling: Any = None,
        neg_sampling_ratio: float | None = None,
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
        links = edge_label_index, edge_label, edge_label_time, neg_sampling, neg_sampling_ratio
        others = transform, transform_sampler_output, filter_per_worker
        super().__init__(data, neighbor_sampler, *links, *others, device=device, cached_share=cached_share, **kwargs)
        self.num_neighbors, self.neighbor_sampler = num_neighbors, neighbor_sampler
