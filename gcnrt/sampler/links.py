"""Turns a batch of links into seeds, with negative links among them. It is done on the host: there are few."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.sampler import EdgeSamplerInput, NegativeSampling

from gcnrt.sampler.population import Type, ends_of
from gcnrt.sampler.source import Source, checked_weights


class Candidates:
    """The nodes of one type, for drawing one end of negative links. Where nodes have times, none is from the future."""

    def __init__(self, name: str, count: int, weights: Tensor | None, times: Tensor | None) -> None:
        self._count = count
        self._times = self._nodes = None
        if times is not None:
            self._times, self._nodes = times.sort(stable=True)
        self._sums = None
        if weights is not None:
            weights = checked_weights(name, weights.cpu(), count, "nodes")
            self._sums = (weights if self._nodes is None else weights[self._nodes]).cumsum(0)
            if not weights.any():
                raise ValueError(f"{name} has no weight above 0, so no node can be drawn")

    def draw(self, count: int, times: Tensor | None, generator: torch.Generator) -> Tensor:
        """One for each of the `times`. If no node is early enough, it is the earliest, as in PyG."""
        fractions = torch.rand(count, dtype=torch.float64, generator=generator, device="cpu")
        limits = torch.full((count,), self._count, device="cpu")
        if self._times is not None and times is not None:
            limits = torch.searchsorted(self._times, times, right=True).clamp_(min=1)
        places = (fractions * limits).long()
        if self._sums is not None:
            totals = self._sums[limits - 1]
            places = torch.searchsorted(self._sums, fractions * totals, right=True).where(totals > 0, places)
        places = torch.minimum(places, limits - 1)
        return places if self._nodes is None else self._nodes[places]


class Negatives:
    """A NegativeSampling, made ready for one type of link."""

    def __init__(self, source: Source, link_type: Type, wanted: NegativeSampling) -> None:
        self.amount, self.is_binary = wanted.amount, wanted.is_binary()

        def candidates(name: str, node_type: Type) -> Candidates:
            weights, times = getattr(wanted, name), source.node_times.get(node_type)
            return Candidates(f"neg_sampling.{name}", source.nodes[node_type], weights, times)

        source_type, target_type = ends_of(link_type)
        self.sources = candidates("src_weight", source_type) if self.is_binary else None
        self.targets = candidates("dst_weight", target_type)


class Links(NamedTuple):
    seeds: dict[Type, Tensor]  # The sources' type first.
    ticks: Tensor | None  # Of each seed, in that order.
    metadata: tuple[Any, ...]  # As in PyG's SamplerOutput.


def plan_links(
    inputs: EdgeSamplerInput, ticks: Tensor | None, negatives: Negatives | None, is_disjoint: bool, key: int
) -> Links:
    """`ticks` are the links' times. A negative link has the time of the positive one that it follows."""
    sources, targets, label, times = inputs.row.long(), inputs.col.long(), inputs.label, inputs.time
    positives, is_triplet = len(sources), negatives is not None and not negatives.is_binary
    if negatives is not None:
        generator, count = torch.Generator().manual_seed(key), math.ceil(positives * negatives.amount)
        followed = torch.arange(positives + count, device="cpu") % positives
        limits = None if ticks is None else ticks[followed[positives:]]
        targets = torch.cat([targets, negatives.targets.draw(count, limits, generator)])
        if negatives.sources is not None:
            sources = torch.cat([sources, negatives.sources.draw(count, limits, generator)])
            label = torch.ones(positives, device="cpu") if label is None else label
            label = torch.cat([label, label.new_zeros(count, *label.shape[1:])])
            times = None if times is None else times[followed]
        ticks = None if ticks is None else ticks[followed]

    source_type, target_type = ends_of(inputs.input_type)
    if source_type == target_type:
        nodes, places = _numbered(torch.cat([sources, targets]), is_disjoint)
        seeds, (source_places, target_places) = {source_type: nodes}, places.split([len(sources), len(targets)])
    else:
        (own, source_places), (other, target_places) = _numbered(sources, is_disjoint), _numbered(targets, is_disjoint)
        seeds = {source_type: own, target_type: other}
    ticks = None if ticks is None else torch.cat([ticks[: len(sources)], ticks])
    if not is_triplet:
        return Links(seeds, ticks, (inputs.input_id, torch.stack([source_places, target_places]), label, times))
    rivals = target_places[positives:]
    rivals = rivals.view(-1, positives).t().contiguous() if is_disjoint else rivals.view(positives, -1)
    return Links(seeds, ticks, (inputs.input_id, source_places, target_places[:positives], rivals.squeeze(-1), times))


def _numbered(nodes: Tensor, is_disjoint: bool) -> tuple[Tensor, Tensor]:
    """The seeds, and the place of each node among them."""
    return (nodes, torch.arange(len(nodes), device="cpu")) if is_disjoint else nodes.unique(return_inverse=True)
