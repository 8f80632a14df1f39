"""Ranks a source's possible targets: the nodes of a fitting type that it is not yet linked to."""

from collections.abc import Iterator

import torch
from torch import Tensor

from gcnrt.cli.inputs.schema import Inputs
from gcnrt.cli.links.network import LinkNetwork
from gcnrt.cli.links.task import queries_of
from gcnrt.cli.objectives import Links, Scores

CELLS_AT_ONCE = 1 << 22  # Sources times nodes.


class Ranking:
    """For one network on one graph, which has the `known` links."""

    def __init__(self, network: LinkNetwork, inputs: Inputs, known: Tensor) -> None:
        objective = inputs.schema.objective
        assert isinstance(objective, Links)
        self.network, self.node_type, self._relations = network, inputs.node_type, len(network.popularity)
        sources, relations, targets = queries_of(known, objective)
        self._keys, order = (sources * self._relations + relations).sort()
        self._targets, types = targets[order], max(len(inputs.schema.nodes.types), 1)
        self.fits = torch.zeros(types, self._relations, types, dtype=torch.bool, device=inputs.device)
        self.fits[tuple(torch.tensor(objective.ends, device=inputs.device).T)] = True

    def scores(self, nodes: Tensor, links: Tensor) -> Scores:
        """How high each link's target ranks among its source's other possible targets. A tie counts as half."""
        ranks, rivals = [], []
        for (_, _, targets), scores, is_possible in self._blocks(nodes, links):
            own = scores.gather(1, targets.unsqueeze(1))
            if not scores.isfinite().all():
                raise ValueError("The scores of links are no longer finite, so training cannot go on. Lower --lr.")
            ranks.append((((scores > own) & is_possible).sum(1) + ((scores >= own) & is_possible).sum(1)) / 2)
            rivals.append(is_possible.sum(1))
        counts = torch.cat(rivals)
        ahead, counts = torch.cat(ranks)[counts > 0].double(), counts[counts > 0]
        if not len(counts):
            return {}
        found = {"roc_auc": 1 - ahead / counts, "mrr": 1 / (ahead + 1), "hits_at_10": (ahead + 1 <= 10).double()}
        return {name: float(each.mean()) for name, each in found.items()}

    def best(self, nodes: Tensor, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """(scores, targets), each ``[queries, count]``, for ``[2, queries]`` sources and relations.

        Where there are too few possible targets, the last scores are minus infinity.
        """
        blocks = self._blocks(nodes, queries)
        found = [
            each.masked_fill_(~is_possible, -torch.inf).topk(min(count, len(nodes))) for _, each, is_possible in blocks
        ]
        return torch.cat([each.values for each in found]), torch.cat([each.indices for each in found])

    def _blocks(self, nodes: Tensor, queries: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """(some queries, their scores for every node, which of the nodes are possible targets)"""
        for block in queries.split(max(CELLS_AT_ONCE // len(nodes), 1), 1):
            sources, relations = block[0], block[1]
            if self.node_type is None:
                is_possible = torch.ones(len(sources), len(nodes), dtype=torch.bool, device=nodes.device)
            else:
                is_possible = self.fits[self.node_type[sources], relations].index_select(1, self.node_type)
            keys, rows = sources * self._relations + relations, torch.arange(len(sources), device=nodes.device)
            starts, ends = torch.searchsorted(self._keys, keys), torch.searchsorted(self._keys, keys, right=True)
            owners = torch.repeat_interleave(ends - starts)
            places = torch.arange(len(owners), device=nodes.device) + (ends - (ends - starts).cumsum(0))[owners]
            is_possible[owners, self._targets[places]] = is_possible[rows, sources] = False
            yield block, self.network.queries(nodes, sources, relations) @ nodes.T, is_possible
