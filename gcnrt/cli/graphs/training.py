"""Mini-batch training on graphs with Adam. On a GPU the steps are replayed."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

import gcnrt
from gcnrt.cli.graphs.task import GraphTask, collection_of
from gcnrt.cli.recipes import Recipe
from gcnrt.cli.training import BaseTrainer

_LARGE_COLLECTION = 10_000  # Graphs to train on.
_EVALUATION_BATCH = 512


def evaluation_loader(graphs: Any, recipe: Recipe, device: torch.device) -> Any:
    from gcnrt.loader import DataLoader

    return DataLoader(graphs, max(recipe.batch_size or 0, _EVALUATION_BATCH), device=device)


class GraphTrainer(BaseTrainer):
    def __init__(self, network: torch.nn.Module, task: GraphTask, recipe: Recipe, device: torch.device) -> None:
        from gcnrt.loader import DataLoader

        recipe = replace(recipe, batch_size=recipe.batch_size or (32 if len(task.train) < _LARGE_COLLECTION else 256))
        super().__init__(network, task, recipe, device)
        self._objective, graphs = task.objective, collection_of(task, task.graph_ptr, task.y)
        self._training = DataLoader(graphs.select(task.train), recipe.batch_size, shuffle=True, device=device)
        self._held_out = {
            part: evaluation_loader(graphs.select(getattr(task, part)), recipe, device) for part in ("val", "test")
        }
        self._captured = gcnrt.capture(self._train_on)

    def _train_on(self, batch: Any) -> Tensor:
        return self._descend(self._loss, batch) * batch.num_graphs

    def _loss(self, batch: Any) -> Tensor:
        return self._objective.loss(self.network(batch), batch.y)

    def step(self) -> Tensor:
        self.network.train()
        # Batch statistics need two nodes.
        losses = [self._captured(batch) for batch in self._training if batch.num_nodes > 1]
        if not losses:
            raise ValueError("No batch has two nodes, which batch normalisation needs. Raise --batch-size.")
        return torch.stack(losses).sum() / len(self._training.dataset)  # type: ignore[arg-type]

    def merit(self) -> float | None:
        """Minus the loss, also for classes: the accuracy on a few graphs has many ties."""
        judged = self._judged("val")
        return None if judged is None else -float(self._objective.loss(*judged))

    def _outputs(self, part: str) -> Tensor:
        return torch.cat([self.network(batch) for batch in self._held_out[part]])
