"""What MaxK gains over the ReLU model of the same size, beside the most that Amdahl's law allows."""

import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gcnrt
from gcnrt import _native
from gcnrt.cli.models import make_network
from gcnrt.cli.output import is_out_of_memory
from gcnrt.cli.recipes import Recipe
from gcnrt.cli.task import Task
from gcnrt.cli.training import Trainer

WARMUP_STEPS = 4  # Enough for `capture` to record.
ROUNDS = 5
ROUND_US = 100_000  # Slow steps are timed fewer times, to keep near it.
MOST_STEPS = 20  # In a round.
PROFILED_STEPS = 3


def compare_with_relu(recipe: Recipe, task: Task, notes: list[str], capture: bool = False) -> dict[str, Any] | None:
    """The "maxk" section of a document, or None and a note if the two models do not fit in memory together."""
    try:
        return _compare(recipe, task, capture)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
    notes.append("MaxK is not compared with ReLU, because that ran out of memory.")
    return None


def _compare(recipe: Recipe, task: Task, capture: bool) -> dict[str, Any]:
    from gcnrt.profiling.hardware import wall_us

    relu, maxk = (Trainer(make_network(each, task), task, each) for each in (replace(recipe, maxk=None), recipe))
    steps = [_warm(trainer, capture) for trainer in (relu, maxk)]
    count = max(1, min(MOST_STEPS, int(ROUND_US / wall_us(steps[0], task.device))))
    rounds = [[wall_us(step, task.device, count) for step in steps] for _ in range(ROUNDS)]
    relu_us, maxk_us = map(statistics.median, zip(*rounds, strict=True))
    with gcnrt.profile(device=task.device) as recording:  # Never captured, since a replay is not split by layer.
        for _ in range(PROFILED_STEPS):
            relu.step()
            recording.step()
    share = hidden_share(recording.summary(), relu_us)
    return {
        "k": recipe.maxk,
        "width": recipe.hidden,
        "relu_us": relu_us,
        "maxk_us": maxk_us,
        "speed_up": relu_us / maxk_us,
        "share": share,
        "amdahl_limit": None if share is None else 1 / (1 - share),
    }


def _warm(trainer: Trainer, capture: bool) -> Callable[[], object]:
    """Both models get the kernels that long training would autotune, whichever of them has run on this graph before."""
    _native.C.set_warming_up(True)
    try:
        trainer.step()
    finally:
        _native.C.set_warming_up(False)
    step: Callable[[], object] = gcnrt.capture(trainer.step) if capture else trainer.step
    for _ in range(WARMUP_STEPS):
        step()
    return step


def hidden_share(profile: dict[str, Any], step_us: float) -> float | None:
    """The share of a step that goes to aggregating in all layers but the last. None if no kernel was recorded."""
    if not profile["aggregations"]:
        return None
    last = profile["layers"][-1]["name"]
    hidden_us = sum(row["us"] * row["calls"] for row in profile["aggregations"] if row["layer"] != last)
    # The kernels were timed in other steps. If those were slower, their own work is the whole.
    parts = (profile["gpu"] or profile["host"])["parts"]
    work_us = sum(parts.get(part, 0) for part in ("graph_kernels", "dense", "operators", "optimizer"))
    return hidden_us / max(step_us, work_us)
