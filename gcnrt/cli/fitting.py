"""The training loop that all tasks share. It leaves the network with the weights of its best epoch."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from torch import Tensor
from torch.nn import Module

from gcnrt.cli.devices import now_ms
from gcnrt.cli.objectives import Scores
from gcnrt.cli.output import Mistake, console
from gcnrt.cli.training import BaseTrainer


@dataclass(frozen=True)
class Epoch:
    """How one epoch went."""

    number: int  # From 1.
    loss: float
    merit: float | None
    step_ms: float  # Without the validation.


@dataclass
class History:
    """Every epoch of a run."""

    epochs: list[Epoch] = field(default_factory=list)
    best: int = 0  # The number of the one with the most merit; of equals, the latest.
    weights: dict[str, Tensor] | None = None  # After that one, on the CPU. Without merits it is the last.
    scores: dict[str, Scores] = field(default_factory=dict)  # Of those weights, for "val" and "test".

    def add(self, epoch: Epoch, network: Module) -> None:
        self.epochs.append(epoch)
        if epoch.merit is None:
            self.best = epoch.number
        elif (most := self.epochs[self.best - 1].merit) is None or epoch.merit >= most:
            self.best = epoch.number
            self.weights = {name: each.to("cpu", copy=True) for name, each in network.state_dict().items()}

    @property
    def epoch_ms(self) -> float:
        """The median step, leaving out the first, which also builds the graph."""
        return statistics.median(epoch.step_ms for epoch in self.epochs[1:] or self.epochs)


def fit(
    trainer: BaseTrainer,
    epochs: int,
    earlier: History | None = None,
    on_epoch: Callable[[History], None] = lambda history: None,
    shows_progress: bool = True,
) -> History:
    terminal, history = console(stderr=True), earlier or History()
    columns = (TextColumn("training"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), "{task.description}")
    is_shown = shows_progress and terminal.is_terminal
    with Progress(*columns, console=terminal, transient=True, disable=not is_shown) as progress:
        bar = progress.add_task("", total=epochs)
        for number in range(len(history.epochs) + 1, epochs + 1):
            start = now_ms(trainer.device)
            loss = trainer.step()
            step_ms = now_ms(trainer.device) - start
            epoch = Epoch(number, _finite(float(loss), number), merit := trainer.merit(), step_ms)
            if merit is not None and not math.isfinite(merit):
                raise Mistake("The predictions are no longer finite, so training cannot go on. Lower --lr.")
            history.add(epoch, trainer.network)
            shown = "" if merit is None else f", validation {f'{merit:.1%}' if merit >= 0 else f'loss {-merit:.3f}'}"
            progress.update(bar, completed=number, description=f"loss {epoch.loss:.3f}{shown}")
            on_epoch(history)
    if history.weights is not None:
        trainer.network.load_state_dict(history.weights)
    history.scores = {part: trainer.scores(part) for part in ("val", "test")}
    if not all(math.isfinite(score or 0) for scores in history.scores.values() for score in scores.values()):
        raise Mistake("The predictions are not finite. Lower --lr.")
    return history


def _finite(loss: float, epoch: int) -> float:
    if math.isfinite(loss):
        return loss
    remedy = (
        "Lower --lr." if epoch > 1 else "Look for negative edge weights or huge features, or lower --layers or --lr."
    )
    raise Mistake(f"The loss is {loss} at epoch {epoch}, so training cannot go on. {remedy}")
