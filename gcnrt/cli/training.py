"""Trainers: what an epoch does and how a model is scored. This one is for the nodes of a whole graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import dropout

from gcnrt.cli.inputs.scaling import is_sparse
from gcnrt.cli.inputs.schema import Inputs
from gcnrt.cli.objectives import Classes, Scores
from gcnrt.cli.recipes import Recipe
from gcnrt.cli.task import Task


class BaseTrainer:
    """A network, and the optimiser that its recipe asks for."""

    def __init__(self, network: Any, task: Any, recipe: Recipe, device: torch.device | None = None) -> None:
        self.network, self.task, self.recipe, self.device = network, task, recipe, device or task.device
        self.optimizer = torch.optim.Adam(network.parameters(), recipe.lr, weight_decay=recipe.weight_decay, fused=True)

    def step(self) -> Tensor:
        """One epoch. Returns its mean loss, without waiting for the device."""
        raise NotImplementedError

    def merit(self) -> float | None:
        """On the validation set, where more is better: an accuracy, or minus a loss. None without such a set."""
        if (judged := self._judged("val")) is None:
            return None
        outputs, y = judged
        if isinstance(self.task.objective, Classes):
            return self._mean(outputs.argmax(1) == y)
        return self._mean(-self.task.objective.loss(outputs, y).expand(len(y)))

    def scores(self, part: str) -> Scores:
        """Of "val" or "test"."""
        judged = self._judged(part)
        return {} if judged is None else self.task.objective.scores(*judged)

    def graph_size(self) -> tuple[int, int]:
        """(nodes, edges)"""
        return self.task.num_nodes, self.task.edge_index.shape[1]

    def _judged(self, part: str) -> tuple[Tensor, Tensor] | None:
        """(the outputs, the labels) of a held-out set, unless it is empty."""
        if not self._size(part):
            return None
        with torch.no_grad():
            self.network.eval()
            return self._outputs(part), self.task.y[getattr(self.task, part)].to(self.device)

    def _size(self, part: str) -> int:
        return len(getattr(self.task, part))

    def _outputs(self, part: str) -> Tensor:
        raise NotImplementedError

    def _mean(self, values: Tensor) -> float:
        return float(values.sum(dtype=torch.float64)) / len(values)

    def _descend(self, loss_of: Callable[..., Tensor], *batch: Any) -> Tensor:
        self.optimizer.zero_grad()
        loss = loss_of(*batch)
        loss.backward()
        self.optimizer.step()
        return loss.detach()


class Trainer(BaseTrainer):
    """Predicts the nodes' labels, with one update on the whole graph in each epoch."""

    def __init__(self, network: torch.nn.Module, task: Task, recipe: Recipe) -> None:
        super().__init__(network, task, recipe)
        self._train_labels, self._features = task.y[task.train], dropped_features(task, recipe.dropout)

    def step(self) -> Tensor:
        self.network.train()
        return self._descend(self._loss, self.network)

    def _loss(self, network: torch.nn.Module) -> Tensor:
        outputs = network(self._features(), self.task.edge_index, self.task.edge_values)
        return self.task.objective.loss(outputs.index_select(0, self.task.train), self._train_labels)

    def _outputs(self, part: str) -> Tensor:
        return self.network(*self.task.arguments)[getattr(self.task, part)]


def dropped_features(inputs: Inputs, probability: float) -> Callable[[], Tensor | None]:
    """A function that gives a network's first argument for a training step."""
    return (lambda: inputs.rows) if inputs.x is None else feature_dropout(inputs.x, probability)


def feature_dropout(x: Tensor, probability: float) -> Callable[[], Tensor]:
    """A function that gives `x` under a fresh dropout mask. Each result is valid until the next call."""
    if x.is_cuda or probability == 0 or not is_sparse(x):
        return lambda: dropout(x, probability)
    # A dropped zero is still zero, and on the CPU drawing a number for each would take most of the epoch.
    where = x.nonzero(as_tuple=True)
    values, dropped = x[where], torch.zeros_like(x)
    return lambda: dropped.index_put_(where, dropout(values, probability))
