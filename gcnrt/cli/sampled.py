"""`gcnrt train --fanout`: classifies nodes in mini-batches of sampled neighbourhoods."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, dropout

import gcnrt
from gcnrt.cli.models import make_network, widths_of
from gcnrt.cli.outcome import summary_of
from gcnrt.cli.output import Mistake, refusals_as_mistakes
from gcnrt.cli.recipes import ModelName, Recipe
from gcnrt.cli.task import Task, make_task, with_scaled_columns
from gcnrt.cli.training import BaseTrainer, fit
from gcnrt.datasets import Dataset

BATCH_SIZE = 1024
LEAST_EPOCHS = 10
_TAKE_PAIRS = (ModelName.sage, ModelName.graphconv)  # They can be told to compute only some rows.


def parse_fanout(text: str, layers: int | None) -> tuple[int, ...]:
    """One number for each layer. A single one serves them all."""
    try:
        fanout = tuple(int(part) for part in text.split(","))
    except ValueError:
        fanout = ()
    if not fanout or not all(each == -1 or 0 < each <= 1_000_000 for each in fanout):
        raise Mistake(
            f"--fanout is {text!r}, but each of its numbers must be 1 to 1000000, or -1 for all, as in 15,10,5."
        )
    if len(fanout) == 1:
        return fanout * (layers or Recipe.layers)
    if layers not in (None, len(fanout)):
        raise Mistake(f"--fanout has {len(fanout)} numbers, but --layers is {layers}. Give one for each layer.")
    return fanout


class SampledTrainer(BaseTrainer):
    """Evaluates on samples too, since a sum or a degree over all neighbours is not what the network has learned."""

    def __init__(self, network: torch.nn.Module, task: Task, recipe: Recipe, batch_size: int) -> None:
        gcnrt.nn.pyg.require_pyg("--fanout")
        from torch_geometric.data import Data

        from gcnrt.loader import NeighborLoader

        super().__init__(network, recipe, task.device)
        data, fanout = Data(task.x, task.edge_index, task.edge_values, task.y), recipe.fanout or ()
        self.batches = NeighborLoader(data, fanout, task.train_nodes, batch_size=batch_size, shuffle=True)
        self._held_out, self._generator, self._best = {}, torch.Generator(), 0.0
        for part, nodes in (("val", task.val_nodes), ("test", task.test_nodes)):
            if len(nodes):
                self._held_out[part] = NeighborLoader(
                    data, fanout, nodes, batch_size=batch_size, generator=self._generator
                )

    def step(self) -> Tensor:
        self.network.train()
        return torch.stack([self._descend(self._loss, batch) for batch in self.batches]).mean()

    def _loss(self, batch: Any) -> Tensor:
        return cross_entropy(self._logits(batch), batch.y[: batch.batch_size])

    def evaluate(self) -> tuple[float | None, float | None]:
        """The test nodes, often most of the graph, are scored only in an epoch that is the best so far."""
        val = self._accuracy("val")
        if (val or 0) < self._best:
            return val, None
        self._best = val or 0
        return val, self._accuracy("test")

    @torch.no_grad()
    def _accuracy(self, part: str) -> float | None:
        if (batches := self._held_out.get(part)) is None:
            return None
        self.network.eval()
        self._generator.manual_seed(self.recipe.seed)  # Every epoch is judged on the same samples.
        right = sum((self._logits(batch).argmax(1) == batch.y[: batch.batch_size]).sum() for batch in batches)
        return int(right) / len(batches.dataset)

    def _logits(self, batch: Any) -> Tensor:
        """Of the seeds. Each layer gets only the hops that can still reach them."""
        network, recipe = self.network, self.recipe
        x = dropout(batch.x, recipe.dropout, network.training)
        takes_pairs = recipe.model in _TAKE_PAIRS and not recipe.maxk
        for hops, conv in zip(range(recipe.layers, 0, -1), network.convs, strict=True):
            rows, edges = sum(batch.num_sampled_nodes[:hops]), sum(batch.num_sampled_edges[:hops])
            values = () if batch.edge_attr is None else (batch.edge_attr[:edges],)
            x = conv((x, x[:rows]) if takes_pairs else x, batch.edge_index[:, :edges], *values)
            x = x if len(x) == rows else x[:rows]
            x = network.activate(x) if hops > 1 else x
        return x


def train_on_samples(
    dataset: Dataset, recipe: Recipe, batch_size: int | None, epochs: int | None, device: torch.device
) -> dict[str, Any]:
    """The summary of a run. Unless `epochs` is given, it takes at least as many steps as the whole graph would."""
    if dataset.labels_graphs or recipe.model == ModelName.hgt:
        why = f"{dataset.name} labels graphs" if dataset.labels_graphs else "--model hgt needs the whole graph"
        raise Mistake(f"--fanout samples the neighbours of the nodes to classify, but {why}. Leave it out.")
    batch_size = batch_size or BATCH_SIZE
    with refusals_as_mistakes(device, "Use a smaller --batch-size, --fanout or --hidden."):
        task = with_scaled_columns(make_task(dataset, recipe.seed, device, recipe.model))
        if task.x is None:
            raise Mistake(f"--fanout needs features, but {dataset.name} has none. Give --features, or leave it out.")
        torch.manual_seed(recipe.seed)
        trainer = SampledTrainer(make_network(recipe, task), task, recipe, batch_size)
        history = fit(trainer, epochs or max(LEAST_EPOCHS, math.ceil(recipe.epochs / len(trainer.batches))))
    summary = summary_of(dataset, trainer, widths_of(recipe, task), history, task.notes)
    return summary | {"fanout": list(recipe.fanout or ()), "batch_size": batch_size}
