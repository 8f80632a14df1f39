"""Times the same training step with gcnrt's layers and with PyG's."""

import gc
import statistics
from dataclasses import replace
from typing import Any

import torch

from gcnrt.cli.models import make_network, widths_of
from gcnrt.cli.output import is_out_of_memory
from gcnrt.cli.recipes import Recipe
from gcnrt.cli.task import Task, make_task
from gcnrt.cli.training import Trainer
from gcnrt.datasets import Dataset

WARMUP_STEPS = 3
ROUNDS = 3
BUDGET_US = 2_000_000  # For one library on one graph. Slow steps are timed fewer times, to keep near it.


def compare_steps(dataset: Dataset, recipe: Recipe, steps: int) -> dict[str, Any]:
    """The "training" section of a document. There is no dropout, which would cost both the same."""
    torch.manual_seed(recipe.seed)
    recipe = replace(recipe, dropout=0.0)
    task = make_task(dataset, recipe.seed, dataset.edge_index.device, recipe.model, timing=True)
    outcomes: dict[str, Any] = {}
    # PyG goes first, because gcnrt's Graph lives as long as the edge list and would count as PyG's memory.
    for library in ("pyg", "gcnrt"):
        outcomes[library] = outcome = dict.fromkeys(("us", "peak_bytes", "obstacle"))
        try:
            outcome.update(_time_steps(recipe, task, library == "pyg", steps))
        except ImportError as error:
            outcome["obstacle"] = str(error)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            outcome["obstacle"] = "out of memory"
    return {"widths": widths_of(recipe, task.schema), **outcomes}


def _time_steps(recipe: Recipe, task: Task, pyg: bool, steps: int) -> dict[str, Any]:
    from gcnrt.profiling.hardware import wall_us

    device = task.device
    if device.type == "cuda":
        gc.collect()
        torch.cuda.reset_peak_memory_stats(device)
    trainer = Trainer(make_network(recipe, task, pyg=pyg), task, recipe)
    warm_us = min(wall_us(trainer.step, device) for _ in range(WARMUP_STEPS))
    count = max(1, min(steps, int(BUDGET_US / ROUNDS / warm_us)))
    return {
        "us": statistics.median(wall_us(trainer.step, device, count) for _ in range(ROUNDS)),
        "peak_bytes": torch.cuda.max_memory_allocated(device) if device.type == "cuda" else None,
    }
