"""Full-graph training with Adam."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, dropout

from gcnrt.cli.devices import now_ms
from gcnrt.cli.output import Mistake
from gcnrt.cli.recipes import Recipe
from gcnrt.cli.scaling import is_sparse
from gcnrt.cli.task import Task


class Trains(Protocol):
    """What `fit` needs of a trainer."""

    device: torch.device

    def step(self) -> Tensor: ...

    def evaluate(self) -> tuple[float | None, float | None]: ...


class Trainer:
    """A network, its task and its optimiser."""

    def __init__(self, network: torch.nn.Module, task: Task, recipe: Recipe) -> None:
        self.network, self.task, self.device = network, task, task.device
        self.optimizer = torch.optim.Adam(network.parameters(), recipe.lr, weight_decay=recipe.weight_decay, fused=True)
        self._features = (lambda: None) if task.x is None else feature_dropout(task.x, recipe.dropout)
        self._train_labels = task.y[task.train_nodes]

    def step(self) -> Tensor:
        """One epoch: forward, backward and update. Returns the loss, without waiting for the device."""
        self.network.train()
        self.optimizer.zero_grad()
        logits = self.network(self._features(), self.task.edge_index, self.task.edge_values)
        loss = cross_entropy(logits.index_select(0, self.task.train_nodes), self._train_labels)
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    @torch.no_grad()
    def evaluate(self) -> tuple[float | None, float | None]:
        """Validation and test accuracy, from 0 to 1; None where there are no such nodes."""
        task = self.task
        if not task.is_scored:
            return None, None
        self.network.eval()
        is_right = self.network(task.x, task.edge_index, task.edge_values).argmax(dim=1) == task.y
        return self._accuracy(is_right[task.val_nodes]), self._accuracy(is_right[task.test_nodes])

    def graph_size(self) -> tuple[int, int]:
        """(nodes, edges)"""
        return len(self.task.y), self.task.edge_index.shape[1]

    def _accuracy(self, is_right: Tensor) -> float | None:
        return int(is_right.sum()) / len(is_right) if len(is_right) else None


def feature_dropout(x: Tensor, probability: float) -> Callable[[], Tensor]:
    """A function that gives `x` under a fresh dropout mask. Each result is valid until the next call."""
    if x.is_cuda or probability == 0 or not is_sparse(x):
        return lambda: dropout(x, probability)
    # A dropped zero is still zero, and on the CPU drawing a number for each would take most of the epoch.
    where = x.nonzero(as_tuple=True)
    values, dropped = x[where], torch.zeros_like(x)
    return lambda: dropped.index_put_(where, dropout(values, probability))


@dataclass(frozen=True)
class Epoch:
    """How one epoch went."""

    number: int  # From 1.
    loss: float
    val_accuracy: float | None
    test_accuracy: float | None
    step_ms: float  # Without the evaluation.


@dataclass(frozen=True)
class History:
    """Every epoch of a run."""

    epochs: list[Epoch]

    @property
    def best(self) -> Epoch:
        """The epoch with the best validation accuracy; of equals, the latest."""
        return max(reversed(self.epochs), key=lambda epoch: epoch.val_accuracy or 0)

    @property
    def epoch_ms(self) -> float:
        """The median step, leaving out the first, which also builds the graph."""
        return statistics.median(epoch.step_ms for epoch in self.epochs[1:] or self.epochs)


def fit(trainer: Trains, epochs: int, on_epoch: Callable[[Epoch], None], earlier: Sequence[Epoch] = ()) -> History:
    device = trainer.device
    done = list(earlier)
    for number in range(len(done) + 1, epochs + 1):
        start = now_ms(device)
        loss = trainer.step()
        step_ms = now_ms(device) - start
        done.append(Epoch(number, _finite(float(loss), number), *trainer.evaluate(), step_ms))
        on_epoch(done[-1])
    return History(done)


def _finite(loss: float, epoch: int) -> float:
    if math.isfinite(loss):
        return loss
    remedy = (
        "Lower --lr." if epoch > 1 else "Look for negative edge weights or huge features, or lower --layers or --lr."
    )
    raise Mistake(f"The loss is {loss} at epoch {epoch}, so training cannot go on. {remedy}")
