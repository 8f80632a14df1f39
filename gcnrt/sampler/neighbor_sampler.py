"""PyG's NeighborSampler, on gcnrt's sampling core."""

import os
from typing import Any

import torch
from torch import Tensor
from torch_geometric.sampler import EdgeSamplerInput, NegativeSampling, NodeSamplerInput, NumNeighbors
from torch_geometric.sampler import NeighborSampler as PygNeighborSampler
from torch_geometric.sampler.base import SubgraphType

from gcnrt._native import C
from gcnrt._pyg import SamplesWith
from gcnrt.graph.identity import outside_of
from gcnrt.graph.inputs import check_one_of
from gcnrt.sampler.fanouts import Fanouts
from gcnrt.sampler.links import Negatives, plan_links
from gcnrt.sampler.population import Population, Seeds, Type, random_key
from gcnrt.sampler.sample import Sample
from gcnrt.sampler.source import Source, stamps_of_any

SUBGRAPH_TYPES = tuple(each.value for each in SubgraphType)


class NeighborSampler(SamplesWith, PygNeighborSampler):
    """PyG's `NeighborSampler`. It samples where the edges live, and needs neither pyg-lib nor torch-sparse.

    Loaders may share one, and PyG's Lightning data modules take one as `node_sampler` or `link_sampler`. The arguments
    are those of `gcnrt.loader.NeighborLoader`. With `sample_direction="backward"` it follows outgoing edges.

    Example:
        >>> sampler = gcnrt.sampler.NeighborSampler(data, [15, 10], time_attr="time")
        >>> loader = gcnrt.loader.NodeLoader(data, sampler, batch_size=1024)
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        subgraph_type: Any = "directional",
        replace: bool = False,
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        is_sorted: bool = False,
        share_memory: bool = False,
        directed: bool = True,
        sample_direction: str = "forward",
    ) -> None:
        check_one_of("subgraph_type", getattr(subgraph_type, "value", subgraph_type), SUBGRAPH_TYPES)
        check_one_of("temporal_strategy", temporal_strategy, ("uniform", "last"))
        check_one_of("sample_direction", sample_direction, ("forward", "backward"))
        if sample_direction == "backward" and time_attr is not None:
            raise NotImplementedError("time_attr is given, but sample_direction='backward' does not sample by time")
        self.source = Source(data, time_attr, weight_attr, is_reversed=sample_direction == "backward")
        self.subgraph_type = SubgraphType(subgraph_type if directed else "induced")
        self.replace, self.disjoint, self.temporal_strategy = replace, disjoint, temporal_strategy
        self.num_neighbors, self.sample_direction = num_neighbors, sample_direction
        self.num_nodes = self.source.nodes.get(None, self.source.nodes)
        self.keep_orig_edges = False
        self._negatives: Any = None, None, None  # Cheap signs of a change, checksums, and the Negatives.

    @property
    def num_neighbors(self) -> NumNeighbors:
        return self._fanouts.wanted

    @num_neighbors.setter
    def num_neighbors(self, wanted: Any) -> None:
        self._fanouts = Fanouts(wanted, self.source.population().edge_types)

    @property
    def is_hetero(self) -> bool:
        return None not in self.source.nodes

    @property
    def is_temporal(self) -> bool:
        return self.source.time_attr is not None

    @property
    def edge_permutation(self) -> None:
        return None

    @property
    def node_time(self) -> Any:
        """On the CPU, for PyG's code that draws negative links."""
        times = {name: each.cpu() for name, each in self.source.times().items() if self.source.has_node_times}
        return times.get(None, times or None)

    def around(self, seeds: dict[Type, Tensor], times: dict[Type, Tensor] | None) -> Any:
        """For PyG's `sample_from_nodes` and `sample_from_edges`, which do the rest."""
        population = self.source.population()
        if population.device.type == "cuda" and population.process != os.getpid():
            raise RuntimeError("a forked worker cannot sample a graph that is on a GPU. Set num_workers=0")
        for name in seeds if times is None else ():
            self.check_times(name, "input_time", None)
        sample = self._around(seeds, self._ticks(seeds, times), population, random_key(), population.device)
        return self.around(seeds, times) if self.source.outdates(sample) else sample.output(None)

    def around_nodes(
        self, inputs: NodeSamplerInput, population: Population, key: int, device: torch.device
    ) -> tuple[Sample, tuple[Any, ...]]:
        """The sample on `device`, and PyG's metadata on the CPU. The same key gives the same ones everywhere."""
        seeds = {inputs.input_type: inputs.node}
        ticks = self._ticks(seeds, None if inputs.time is None else {inputs.input_type: inputs.time})
        return self._shaped(self._around(seeds, ticks, population, key, device)), (inputs.input_id, inputs.time)

    def around_links(
        self,
        inputs: EdgeSamplerInput,
        neg_sampling: NegativeSampling | None,
        population: Population,
        key: int,
        device: torch.device,
    ) -> tuple[Sample, tuple[Any, ...]]:
        """The same for links."""
        ticks = self.source.clock.ticks("edge_label_time", inputs.time) if self.is_temporal else None
        links = plan_links(inputs, ticks, self.negatives(inputs.input_type, neg_sampling), self.disjoint, key)
        sample = self._around(links.seeds, links.ticks, population, key, device)
        sample.fold_owners(len(inputs.row))
        return self._shaped(sample), links.metadata

    def check_times(self, seed_type: Type, name: str, times: Tensor | None) -> None:
        """That seeds of this type, or links, come with times exactly if they need them."""
        conflict = f"there are conflicting '{name}' and 'time_attr' arguments"
        if times is not None and not self.is_temporal:
            raise ValueError(f"{conflict}: 'time_attr' is not set, so the graph has no times to compare them with")
        if times is not None:
            self.source.clock.ticks(name, times)
        elif self.is_temporal and (name != "input_time" or seed_type not in self.source.node_times):
            raise ValueError(f"{conflict}: '{name}' is not set, and the seeds have no times of their own")

    def negatives(self, link_type: Type, wanted: NegativeSampling | None) -> Negatives | None:
        """The weights are compared when the graph is, and after a write that torch counts."""
        if wanted is None:
            return None
        weights = [each for each in (wanted.src_weight, wanted.dst_weight) if each is not None]
        request = link_type, wanted.mode, wanted.amount, wanted.src_weight is None, self.source.version
        signs = request, self.source.comparisons, list(map(outside_of, weights))
        known_signs, known_stamps, negatives = self._negatives
        if signs != known_signs:
            stamps = request, stamps_of_any(weights)
            negatives = negatives if stamps == known_stamps else Negatives(self.source, link_type, wanted)
            self._negatives = signs, stamps, negatives
        return negatives

    def _ticks(self, seeds: dict[Type, Tensor], times: dict[Type, Tensor] | None) -> Tensor | None:
        if not self.is_temporal:
            return None
        if times is None:
            return torch.cat([self.source.node_times[name][nodes.cpu()] for name, nodes in seeds.items()])
        return self.source.clock.ticks("input_time", torch.cat([times[name] for name in seeds]))

    def _around(
        self, nodes: dict[Type, Tensor], ticks: Tensor | None, population: Population, key: int, device: torch.device
    ) -> Sample:
        counts = [len(each) for each in nodes.values()]
        owners = None
        if self.disjoint:
            owners = dict(zip(nodes, torch.arange(sum(counts), device="cpu").split(counts), strict=True))
        if self._fanouts.edge_types != population.edge_types:
            self.num_neighbors = self._fanouts.wanted
        fanouts, replacement = self._fanouts.by_hop, C.Replacement.ALWAYS if self.replace else C.Replacement.NEVER
        arrays = population.draw(
            Seeds(nodes, owners, ticks), fanouts, key, replacement, self.temporal_strategy == "last"
        )
        if SubgraphType(self.subgraph_type) == SubgraphType.induced:
            found = Sample(population, arrays, population.device).nodes
            batch: dict[Type, Any] = {name: each.batch for name, each in found.items()}
            seeds = Seeds({name: each.n_id for name, each in found.items()}, owners and batch, ticks)
            return Sample(population, population.induce(seeds), device)
        return Sample(population, arrays, device, fanouts, bool(self.replace))

    def _shaped(self, sample: Sample) -> Sample:
        if SubgraphType(self.subgraph_type) == SubgraphType.bidirectional:
            sample.make_bidirectional()
        return sample
