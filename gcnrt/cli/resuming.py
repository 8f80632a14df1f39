"""Training that keeps a checkpoint, and can go on from it."""

from dataclasses import asdict, astuple
from pathlib import Path
from typing import Annotated, Any

import typer

from gcnrt.cli.fitting import Epoch, History, fit
from gcnrt.cli.objectives import Classes
from gcnrt.cli.output import Mistake
from gcnrt.cli.training import BaseTrainer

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
        self._found: dict[str, Any] | None = None

    def look(self) -> None:
        """Reads the file, before the data is read."""
        if self.path is None:
            return
        from gcnrt.distributed.checkpoints import read_checkpoint

        if (saved := read_checkpoint(self.path)) is None:
            return
        if not self._resume:
            raise Mistake(f"{self.path} holds an earlier run. Add --resume to go on from it, or name another file.")
        if not {"model", "optimizer", "settings", "epochs"} <= saved["state"].keys():
            raise Mistake(f"{self.path} is a checkpoint, but gcnrt train did not write it. Name another file.")
        self._found, self.unscaled = saved, saved["state"].get("unscaled", True)  # Format 1 does not say.

    def fit(self, trainer: BaseTrainer, fingerprints: dict[str, int], shows_progress: bool = True) -> History:
        self._fingerprints, recipe = fingerprints, trainer.recipe
        if self.path is None:
            return fit(trainer, recipe.epochs, shows_progress=shows_progress)
        settings = {f"--{name}": value for name, value in asdict(recipe).items() if name not in _MAY_CHANGE}
        settings = {"data": _describe_data(trainer)} | settings | {"--model": str(recipe.model)}

        def on_epoch(history: History) -> None:
            if len(history.epochs) % self._every == 0 or len(history.epochs) == recipe.epochs:
                self._save(trainer, settings, history)

        return fit(trainer, recipe.epochs, self._restore(trainer, settings), on_epoch, shows_progress)

    def _save(self, trainer: BaseTrainer, settings: dict[str, Any], history: History) -> None:
        from gcnrt.distributed.checkpoints import save_checkpoint

        state = {"model": trainer.network.state_dict(), "optimizer": trainer.optimizer.state_dict()}
        state |= {"epochs": [astuple(epoch) for epoch in history.epochs], "best": (history.best, history.weights)}
        data = {"fingerprints": self._fingerprints, "unscaled": self.unscaled}
        save_checkpoint(str(self.path), {**state, **data, "settings": settings})

    def _restore(self, trainer: BaseTrainer, settings: dict[str, Any]) -> History:
        from gcnrt.distributed.checkpoints import resume_from

        found, self._found = self._found, None
        if found is None:
            self._save(trainer, settings, History())  # A file that cannot be written is found out before the work.
            self.notes += [f"There was no {self.path} to resume from, so the run began at epoch 1."] * self._resume
            return History()
        state = resume_from(found)
        for name, value in settings.items():
            if (saved := state["settings"].get(name)) != value:
                raise Mistake(
                    f"{self.path} is of a run with {name} {saved}, but this one has {name} {value}. "
                    "Use the same, or name another file."
                )
        saved, own = state.get("fingerprints") or self._fingerprints, self._fingerprints
        if names := [name for name in saved | own if saved.get(name) != own.get(name)]:
            raise Mistake(
                f"{self.path} is of a run on other data: it differs in the {' and the '.join(names)}. "
                "Use the same, or name another file."
            )
        trainer.network.load_state_dict(state["model"])
        trainer.optimizer.load_state_dict(state["optimizer"])
        # Format 1 has a test accuracy before each epoch's time, and only the last weights, which so are the best.
        done = [Epoch(number, loss, merit, step_ms) for number, loss, merit, *_, step_ms in state["epochs"]]
        best, weights = state.get("best") or (len(done), state["model"] if done and done[-1].merit else None)
        if "fingerprints" not in state and done:
            self._check_scores(trainer, state["epochs"][-1][2:-1])
        self.notes += ["Its columns are not scaled, as when the run began. Start afresh to scale them."] * self.unscaled
        self.notes.append(f"It resumed from {self.path}, after epoch {len(done)}.")
        return History(done, best, weights)

    def _check_scores(self, trainer: BaseTrainer, accuracies: list[float | None]) -> None:
        """Without fingerprints, the data is known by the accuracy that the saved weights reach on it."""
        for saved, part in zip(accuracies, ("val", "test"), strict=False):
            if abs((saved or 0) - (found := trainer.scores(part).get("accuracy") or 0)) > SCORE_DRIFT:
                raise Mistake(
                    f"{self.path} is of a run on other data: its weights scored {saved or 0:.1%}, but score "
                    f"{found:.1%} here. Use the same, or name another file."
                )


def _describe_data(trainer: BaseTrainer) -> str:
    """The same whatever the number of ranks."""
    (nodes, edges), schema = trainer.graph_size(), trainer.task.schema
    outputs = f"{schema.objective.width:,} classes" if isinstance(schema.objective, Classes) else schema.task
    return f"of {nodes:,} nodes, {edges:,} edges, {schema.input_width:,} features and {outputs}"
