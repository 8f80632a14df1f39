"""Training that keeps a checkpoint, and can go on from it."""

from dataclasses import asdict, astuple
from pathlib import Path
from typing import Annotated, Any

import typer

import gcnrt
from gcnrt.cli.output import Mistake
from gcnrt.cli.training import Epoch, History, Trainer, fit

EVERY = 10
SCORE_DRIFT = 0.02  # The most that another kernel or precision is taken to move an accuracy.

_MAY_CHANGE = ("epochs", "kernel_options")  # In the recipe of a run that is resumed.
_PANEL = "Checkpoints"
File = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Keep the state of the run in this file.", rich_help_panel=_PANEL)
]
Every = Annotated[int | None, typer.Option(min=1, help=f"Epochs between checkpoints. {EVERY}.", rich_help_panel=_PANEL)]
Resume = Annotated[
    bool, typer.Option("--resume", help="Go on from --checkpoint, if that file exists.", rich_help_panel=_PANEL)
]


class Checkpoints:
    """The checkpoint options of one command line. Under torchrun, all ranks call `look` and then `fit`."""

    def __init__(self, path: Path | None, every: int | None, resume: bool) -> None:
        if path is None and (resume or every is not None):
            raise Mistake(f"{'--resume' if resume else '--checkpoint-every'} needs a file. Add --checkpoint FILE.")
        self.path, self._every, self._resume = path, every or EVERY, resume
        self.notes: list[str] = []
        self.unscaled = False  # Whether the run to resume began on columns as they were read, and so must go on.
        self._fingerprints: dict[str, int] = {}

    def look(self) -> None:
        """Before the data is read."""
        if (state := self._load()) is not None:
            self.unscaled = state["unscaled"]

    def fit(self, trainer: Trainer, fingerprints: dict[str, int], shows_progress: bool = True) -> History:
        self._fingerprints, recipe = fingerprints, trainer.recipe
        settings = {f"--{name}": value for name, value in asdict(recipe).items() if name not in _MAY_CHANGE}
        settings |= {"--model": str(recipe.model), "data": _describe_data(trainer)}

        def on_epoch(done: list[Epoch]) -> None:
            if len(done) % self._every == 0 or len(done) == recipe.epochs:
                self._save(trainer, settings, done)

        return fit(trainer, recipe.epochs, self._restore(trainer, settings), on_epoch, shows_progress)

    def _save(self, trainer: Trainer, settings: dict[str, Any], done: list[Epoch]) -> None:
        if self.path is not None:
            state = {"model": trainer.network.state_dict(), "optimizer": trainer.optimizer.state_dict()}
            epochs = [astuple(epoch) for epoch in done]
            data = {"fingerprints": self._fingerprints, "unscaled": self.unscaled}
            gcnrt.distributed.save_checkpoint(self.path, {**state, **data, "settings": settings, "epochs": epochs})

    def _load(self) -> dict[str, Any] | None:
        if self.path is None or (state := gcnrt.distributed.load_checkpoint(self.path)) is None:
            return None
        if not self._resume:
            raise Mistake(f"{self.path} holds an earlier run. Add --resume to go on from it, or name another file.")
        if not {"model", "optimizer", "settings", "epochs"} <= state.keys():
            raise Mistake(f"{self.path} is a checkpoint, but gcnrt train did not write it. Name another file.")
        return {"fingerprints": None, "unscaled": True} | state  # Format 1 has neither.

    def _restore(self, trainer: Trainer, settings: dict[str, Any]) -> list[Epoch]:
        if self.path is None:
            return []
        if (state := self._load()) is None:
            self._save(trainer, settings, [])  # A file that cannot be written is found out before the work.
            self.notes += [f"There was no {self.path} to resume from, so the run began at epoch 1."] * self._resume
            return []
        for name, value in settings.items():
            if (saved := state["settings"].get(name)) != value:
                raise Mistake(
                    f"{self.path} is of a run with {name} {saved}, but this one has {value}. "
                    "Use the same, or name another file."
                )
        saved, own = state["fingerprints"] or self._fingerprints, self._fingerprints
        if names := [name for name in saved | own if saved.get(name) != own.get(name)]:
            raise Mistake(
                f"{self.path} is of a run on other data: it differs in the {' and the '.join(names)}. "
                "Use the same, or name another file."
            )
        trainer.network.load_state_dict(state["model"])
        trainer.optimizer.load_state_dict(state["optimizer"])
        done = [Epoch(*epoch) for epoch in state["epochs"]]
        if state["fingerprints"] is None and done:
            self._check_scores(trainer, done[-1])
        self.notes += ["Its columns are not scaled, as when the run began. Start afresh to scale them."] * self.unscaled
        self.notes.append(f"It resumed from {self.path}, after epoch {len(done)}.")
        return done

    def _check_scores(self, trainer: Trainer, last: Epoch) -> None:
        """Without fingerprints, the data is known by the accuracy that the saved weights reach on it."""
        for saved, found in zip((last.val_accuracy, last.test_accuracy), trainer.evaluate(), strict=True):
            if abs((saved or 0) - (found or 0)) > SCORE_DRIFT:
                raise Mistake(
                    f"{self.path} is of a run on other data: its weights scored {saved or 0:.1%}, but score "
                    f"{found or 0:.1%} here. Use the same, or name another file."
                )


def _describe_data(trainer: Trainer) -> str:
    """The same whatever the number of ranks."""
    (nodes, edges), task = trainer.graph_size(), trainer.task
    return f"of {nodes:,} nodes, {edges:,} edges, {task.input_width:,} features and {task.num_classes:,} classes"
