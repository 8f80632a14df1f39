"""Mini-batch training on graphs with Adam. On a GPU the steps are replayed."""

from typing import Any

import torch
from torch import Tensor

import gcnrt
from gcnrt.cli.graphs.task import GraphTask
from gcnrt.cli.recipes import Recipe
from gcnrt.cli.training import BaseTrainer

_LARGE_COLLECTION = 10_000  # Graphs to train on.
_EVALUATION_BATCH = 512


def usual_batch_size(task: GraphTask) -> int:
    return 32 if task.train.num_graphs < _LARGE_COLLECTION else 256


class GraphTrainer(BaseTrainer):
    """Every evaluation is kept in `evaluations`."""

    def __init__(
        self, network: torch.nn.Module, task: GraphTask, recipe: Recipe, batch_size: int, device: torch.device
    ) -> None:
        from gcnrt.loader import DataLoader

        super().__init__(network, recipe, device)
        self._objective = task.objective
        self.evaluations: list[dict[str, dict[str, float | None]]] = []
        self._training = DataLoader(task.train, batch_size, shuffle=True, device=device)
        self._held_out = {
            name: DataLoader(graphs, max(batch_size, _EVALUATION_BATCH), device=device)
            for name, graphs in (("val", task.val), ("test", task.test))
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

    @torch.no_grad()
    def evaluate(self) -> tuple[float | None, float | None]:
        """Validation and test accuracy; None for regression, and where there are no such graphs."""
        self.network.eval()
        found = {name: self._scores(loader) if len(loader) else {} for name, loader in self._held_out.items()}
        self.evaluations.append(found)
        return found["val"].get("accuracy"), found["test"].get("accuracy")

    def best_epoch(self) -> int:
        """From 1: the one with the least validation loss; of equals, the latest."""
        losses = [each["val"].get("loss") or 0 for each in self.evaluations]
        return min(range(len(losses), 0, -1), key=lambda number: losses[number - 1])

    def _scores(self, loader: Any) -> dict[str, float | None]:
        outputs, y = map(torch.cat, zip(*((self.network(batch), batch.y) for batch in loader), strict=True))
        if not outputs.isfinite().all():
            raise ValueError("The predictions are no longer finite, so training cannot go on. Lower --lr.")
        return {"loss": float(self._objective.loss(outputs, y)), **self._objective.scores(outputs, y)}
