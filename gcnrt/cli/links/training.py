"""Each epoch hides some of the training links from the layers, and learns to find them again."""

import torch
from torch import Tensor

from gcnrt.cli.links.network import LinkNetwork
from gcnrt.cli.links.ranking import Ranking
from gcnrt.cli.links.task import LinkTask, pair_keys, queries_of
from gcnrt.cli.objectives import Scores
from gcnrt.cli.recipes import Recipe
from gcnrt.cli.training import BaseTrainer, dropped_features

HIDDEN_SHARE, MOST_HIDDEN = 0.3, 1 << 14  # Of the training links, in one epoch.
RIVALS = 256  # Random nodes of each type of target, among which a hidden link's target is to be told.
# Held-out links times nodes: in an epoch's validation, and in the scores that are reported.
VALIDATION_CELLS, SCORED_CELLS = 1 << 23, 1 << 31
LEAST_VALIDATED, LEAST_SCORED = 256, 4096


class LinkTrainer(BaseTrainer):
    def __init__(self, network: LinkNetwork, task: LinkTask, recipe: Recipe) -> None:
        super().__init__(network, task, recipe)
        self._features = dropped_features(task, recipe.dropout)
        self._ranking = Ranking(network, task, task.known)
        keys = [pair_keys(ends, task.num_nodes) for ends in (task.train[::2], task.edge_index)]
        pairs, numbers = torch.cat(keys).unique(return_inverse=True)
        self._pairs, (self._of_links, self._of_edges) = len(pairs), numbers.split([len(each) for each in keys])
        types = task.edge_index.new_zeros(task.num_nodes) if task.node_type is None else task.node_type
        target_types = self._ranking.fits.flatten(0, 1).any(0).nonzero().flatten()
        self._by_type = [(types == each).nonzero().flatten() for each in target_types]

    def step(self) -> Tensor:
        self.network.train()
        return self._descend(self._loss)

    def _loss(self) -> Tensor:
        task, device, count = self.task, self.device, self.task.train.shape[1]
        chosen = torch.randint(count, (max(min(int(HIDDEN_SHARE * count), MOST_HIDDEN), 1),), device=device)
        is_shown = torch.ones(self._pairs, dtype=torch.bool, device=device).index_fill_(
            0, self._of_links[chosen], False
        )
        shown = is_shown[self._of_edges].nonzero().flatten()
        values = None if task.edge_values is None else task.edge_values[shown]
        nodes = self.network(self._features(), task.edge_index[:, shown], values)

        sources, relations, targets = queries_of(task.train[:, chosen], task.schema.objective)
        rivals = torch.cat([each[torch.randint(len(each), (RIVALS,), device=device)] for each in self._by_type])
        queries = self.network.queries(nodes, sources, relations)
        own, others = (queries * nodes.index_select(0, targets)).sum(1), queries @ nodes.index_select(0, rivals).T
        if task.node_type is not None and len(self._by_type) > 1:
            fits = self._ranking.fits[task.node_type[sources], relations].index_select(1, task.node_type[rivals])
            others = others.masked_fill(~fits, -torch.inf)
        return (torch.logaddexp(own, others.logsumexp(1)) - own).mean()

    def merit(self) -> float | None:
        """The mean of AUC, which is steady, and MRR, which minds the top of each list."""
        scores = self._scores("val", max(VALIDATION_CELLS // self.task.num_nodes, LEAST_VALIDATED))
        return ((scores["roc_auc"] or 0) + (scores["mrr"] or 0)) / 2 if scores else None

    def scores(self, part: str) -> Scores:
        most = max(SCORED_CELLS // self.task.num_nodes, LEAST_SCORED)
        if (count := queries_of(getattr(self.task, part), self.task.schema.objective).shape[1]) > most:
            self.task.notes.append(f"The {part} scores are those of a random {most / count:.0%} of those links.")
        return self._scores(part, most)

    @torch.no_grad()
    def _scores(self, part: str, most: int) -> Scores:
        queries = queries_of(getattr(self.task, part)[:, :most], self.task.schema.objective)[:, :most]
        self.network.eval()
        return self._ranking.scores(self.network(*self.task.arguments), queries) if queries.numel() else {}
