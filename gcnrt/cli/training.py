"""Training with Adam: the loop that all tasks share, and the steps on a whole graph."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from torch import Tensor
from torch.nn.functional import cross_entropy, dropout

from gcnrt.cli.devices import now_ms
from gcnrt.cli.output import Mistake, console
from gcnrt.cli.recipes import Recipe
from gcnrt.cli.scaling import is_sparse
from gcnrt.cli.task import Task


class BaseTrainer:
    """A network, and the optimiser that its recipe asks for."""

    def __init__(self, network: Any, recipe: Recipe, device: torch.device) -> None:
        self.network, self.recipe, self.device = network, recipe, device
        self.optimizer = torch.optim.Adam(network.parameters(), recipe.lr, weight_decay=recipe.weight_decay, fused=True)

    def step(self) -> Tensor:
        """One epoch. Returns its mean loss, without waiting for the device."""
        raise NotImplementedError

    def evaluate(self) -> tuple[float | None, float | None]:
        """Validation and test accuracy, from 0 to 1; None where there is none to give."""
        raise NotImplementedError

    def _descend(self, loss_of: Callable[..., Tensor], *batch: Any) -> Tensor:
        self.optimizer.zero_grad()
        loss = loss_of(*batch)
        loss.backward()
        self.optimizer.step()
        return loss.detach()


class Trainer(BaseTrainer):
    """Classifies nodes, with one update on the whole graph in each epoch."""

    def __init__(self, network: torch.nn.Module, task: Task, recipe: Recipe) -> None:
        super().__init__(network, recipe, task.device)
        self.task, self._train_labels = task, task.y[task.train_nodes]
        self._features = (lambda: None) if task.x is None else feature_dropout(task.x, recipe.dropout)

    def step(self) -> Tensor:
        self.network.train()
        return self._descend(self._loss)

    def _loss(self) -> Tensor:
        logits = self.network(self._features(), self.task.edge_index, self.task.edge_values)
        return cross_entropy(logits.index_select(0, self.task.train_nodes), self._train_labels)

    @torch.no_grad()
    def evaluate(self) -> tuple[float | None, float | None]:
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


def fit(
    trainer: BaseTrainer,
    epochs: int,
    earlier: Sequence[Epoch] = (),
    on_epoch: Callable[[list[Epoch]], None] = lambda done: None,
    shows_progress: bool = True,
) -> History:
    terminal, done = console(stderr=True), list(earlier)
    columns = (TextColumn("training"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), "{task.description}")
    is_shown = shows_progress and terminal.is_terminal
    with Progress(*columns, console=terminal, transient=True, disable=not is_shown) as progress:
        bar = progress.add_task("", total=epochs)
        for number in range(len(done) + 1, epochs + 1):
            start = now_ms(trainer.device)
            loss = trainer.step()
            step_ms = now_ms(trainer.device) - start
            done.append(epoch := Epoch(number, _finite(float(loss), number), *trainer.evaluate(), step_ms))
            accuracy = "" if epoch.val_accuracy is None else f", validation {epoch.val_accuracy:.1%}"
            progress.update(bar, completed=number, description=f"loss {epoch.loss:.3f}{accuracy}")
            on_epoch(done)
    return History(done)


def _finite(loss: float, epoch: int) -> float:
    if math.isfinite(loss):
        return loss
    remedy = (
        "Lower --lr." if epoch > 1 else "Look for negative edge weights or huge features, or lower --layers or --lr."
    )
    raise Mistake(f"The loss is {loss} at epoch {epoch}, so training cannot go on. {remedy}")
