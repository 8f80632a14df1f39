"""Times the same training step with gcnrt's layers and with PyG's."""

import gc
import statistics
from typing import Any

import torch

from gcnrt.cli.devices import now_ms
from gcnrt.cli.models import ModelName, Network
from gcnrt.cli.output import is_out_of_memory
from gcnrt.cli.task import Task, make_task
from gcnrt.cli.training import LEARNING_RATE, Trainer
from gcnrt.datasets import Dataset

WARMUP_STEPS = 3
ROUNDS = 3
BUDGET_MS = 2_000  # For one library on one graph. Slow steps are timed fewer times, to keep near it.


def compare_steps(
    dataset: Dataset, model: ModelName, hidden: int, layers: int, steps: int, seed: int
) -> dict[str, Any]:
    """The "training" section of a document. There is no dropout, which would cost both the same."""
    task = make_task(dataset, seed, dataset.edge_index.device)
    widths = task.widths(hidden, layers)
    outcomes: dict[str, Any] = {}
    # PyG goes first, because gcnrt's Graph lives as long as the edge list and would count as PyG's memory.
    for library in ("pyg", "gcnrt"):
        outcomes[library] = outcome = dict.fromkeys(("us", "peak_bytes", "obstacle"))
        try:
            outcome.update(_time_steps(Network(model, widths, 0, pyg=library == "pyg"), task, steps))
        except ImportError:
            outcome["obstacle"] = "PyG is not installed"
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            outcome["obstacle"] = "out of memory"
    return {"widths": widths, **outcomes}


def _time_steps(network: Network, task: Task, steps: int) -> dict[str, Any]:
    device = task.x.device
    if device.type == "cuda":
        gc.collect()
        torch.cuda.reset_peak_memory_stats(device)
    trainer = Trainer(network.to(device), task, LEARNING_RATE)

    def mean_ms(count: int) -> float:
        start = now_ms(device)
        for _ in range(count):
            trainer.step()
        return (now_ms(device) - start) / count

    warm_ms = min(mean_ms(1) for _ in range(WARMUP_STEPS))
    count = max(1, min(steps, int(BUDGET_MS / ROUNDS / warm_ms)))
    return {
        "us": statistics.median(mean_ms(count) for _ in range(ROUNDS)) * 1e3,
        "peak_bytes": torch.cuda.max_memory_allocated(device) if device.type == "cuda" else None,
    }
