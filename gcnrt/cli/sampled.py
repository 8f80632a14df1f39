"""`gcnrt train --fanout`: predicts the nodes' labels in mini-batches of sampled neighbourhoods."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.functional import dropout

import gcnrt
from gcnrt.cli.inputs.schema import Inputs
from gcnrt.cli.output import Mistake
from gcnrt.cli.recipes import ModelName, Recipe
from gcnrt.cli.task import Task
from gcnrt.cli.training import BaseTrainer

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


def in_batches(recipe: Recipe, task: Task, has_epochs: bool) -> Recipe:
    """Unless it `has_epochs` from the user, it takes at least as many steps as the whole graph would."""
    batch_size = recipe.batch_size or BATCH_SIZE
    enough = max(LEAST_EPOCHS, math.ceil(recipe.epochs / math.ceil(len(task.train) / batch_size)))
    return replace(recipe, batch_size=batch_size, epochs=recipe.epochs if has_epochs else enough)


class Samples:
    """A network that is run on sampled neighbourhoods.

    So are its predictions, since a sum or a degree over all neighbours is not what it has learned.
    """

    def __init__(self, network: Any, inputs: Inputs, recipe: Recipe) -> None:
        gcnrt.nn.pyg.require_pyg("--fanout")
        from torch_geometric.data import Data

        x, edge_index, edge_values = inputs.arguments
        x = torch.arange(inputs.num_nodes, device=inputs.device) if x is None else x
        self._network, self._recipe, self._data = network, recipe, Data(x, edge_index, edge_values)

    def loader(self, nodes: Tensor, **options: Any) -> Any:
        from gcnrt.loader import NeighborLoader

        fanout, batch_size = self._recipe.fanout or (), self._recipe.batch_size or BATCH_SIZE
        return NeighborLoader(self._data, fanout, nodes, batch_size=batch_size, **options)

    def run(self, batches: Any, embeds: bool = False) -> tuple[Tensor | None, Tensor]:
        """As the network's, for the nodes of a `loader`. The same nodes in the same order get the same samples."""
        batches.generator = torch.Generator().manual_seed(self._recipe.seed)
        embeddings, outputs = [], []
        for hidden, own in map(self.run_batch, batches):
            outputs.append(own)
            if embeds and hidden is not None:
                embeddings.append(hidden[: len(own)].clone())
        return torch.cat(embeddings) if embeddings else None, torch.cat(outputs)

    def run_batch(self, batch: Any) -> tuple[Tensor | None, Tensor]:
        """The outputs are the seeds'. Each layer gets only the hops that can still reach them."""
        network, recipe = self._network, self._recipe
        takes_pairs = recipe.model in _TAKE_PAIRS and not recipe.maxk

        def apply(conv: Module, x: Tensor, hops: int) -> Tensor:
            rows, edges = sum(batch.num_sampled_nodes[:hops]), sum(batch.num_sampled_edges[:hops])
            values = () if batch.edge_attr is None else (batch.edge_attr[:edges],)
            x = conv((x, x[:rows]) if takes_pairs else x, batch.edge_index[:, :edges], *values)
            return x if len(x) == rows else x[:rows]

        x = dropout(batch.x, recipe.dropout, network.training) if batch.x.is_floating_point() else batch.x
        return network.through(x, apply)


class SampledTrainer(BaseTrainer):
    def __init__(self, network: Module, task: Task, recipe: Recipe) -> None:
        super().__init__(network, replace(task, val=task.val.sort().values, test=task.test.sort().values), recipe)
        self._samples = Samples(network, task, recipe)
        self._batches = self._samples.loader(task.train, shuffle=True)
        self._held_out = {part: self._samples.loader(getattr(self.task, part)) for part in ("val", "test")}

    def step(self) -> Tensor:
        self.network.train()
        return torch.stack([self._descend(self._loss, batch) for batch in self._batches]).mean()

    def _loss(self, batch: Any) -> Tensor:
        return self.task.objective.loss(self._samples.run_batch(batch)[1], self.task.y[batch.n_id[: batch.batch_size]])

    def _outputs(self, part: str) -> Tensor:
        return self._samples.run(self._held_out[part])[1]
