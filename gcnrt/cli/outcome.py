"""What `gcnrt train` says of a run."""

from typing import Any

import torch

import gcnrt
from gcnrt.cli.devices import device_label, peak_memory_bytes
from gcnrt.cli.fitting import History
from gcnrt.cli.models import widths_of
from gcnrt.cli.objectives import SCORES
from gcnrt.cli.output import data_label, precision_label, print_facts, print_notes, print_table
from gcnrt.cli.recipes import Recipe
from gcnrt.cli.training import BaseTrainer
from gcnrt.datasets import Dataset


def summary_of(dataset: Dataset, trainer: BaseTrainer, history: History, notes: list[str]) -> dict[str, Any]:
    """The JSON object of a run, under the options that it ran with."""
    from gcnrt.choice import current

    recipe, device, schema = trainer.recipe, trainer.device, trainer.task.schema
    batches = {"graphs": schema.graphs and dataset.num_graphs, "fanout": recipe.fanout, "batch_size": recipe.batch_size}
    return {
        "dataset": dataset.name,
        "stand_in": dataset.stand_in,
        "task": schema.task,
        "nodes": dataset.num_nodes,
        "edges": dataset.num_edges,
        "model": str(recipe.model),
        "widths": widths_of(recipe, schema),
        **{name: value for name, value in batches.items() if value is not None},
        "heads": recipe.heads,
        "bases": recipe.bases,
        "precision": current.precision or "float32",
        "device": str(device),
        "seed": recipe.seed,
        "epochs": len(history.epochs),
        "best_epoch": history.best,
        "loss": history.epochs[-1].loss,
        **{f"{part}_{name}": scores.get(name) for name in SCORES for part, scores in history.scores.items()},
        "epoch_ms": history.epoch_ms,
        "first_epoch_ms": history.epochs[0].step_ms,
        "peak_memory_bytes": peak_memory_bytes(device),
        "kernels": [
            {"name": row.name, "layer": row.layer, "kernel": row.kernel, "reason": row.reason}
            for row in gcnrt.report(trainer.network)
        ],
        "notes": [*dataset.notes, *notes],
        "maxk": None,
        "distributed": None,
        "saved": None,
    }


def show(summary: dict[str, Any], recipe: Recipe, device: torch.device) -> None:
    from gcnrt.profiling.tables import maxk_facts

    data = data_label(summary["dataset"], summary["stand_in"])
    graphs = f"{summary['graphs']:,} graphs, " if "graphs" in summary else ""
    when = f"at epoch {summary['best_epoch']} of {summary['epochs']}"
    scores = {
        f"Test {label}": f"{score:{'.1%' if name in ('accuracy', 'hits_at_10') else '.3f'}}, {when}"
        for name, label in SCORES.items()
        if (score := summary.get(f"test_{name}")) is not None
    }
    holder = "tensors on the GPU" if device.type == "cuda" else "the whole process"
    print_notes(summary["notes"])
    print_facts(
        {
            "Data": f"{data}: {graphs}{summary['nodes']:,} nodes, {summary['edges']:,} edges",
            "Model": recipe.describe(summary["widths"]) + precision_label(summary["precision"]),
            "Device": device_label(device),
            **_rank_facts(summary["distributed"]),
            **(scores or {"Test accuracy": "not measured"}),
            "Time per epoch": f"{summary['epoch_ms']:.2f} ms (the first took {summary['first_epoch_ms']:.0f} ms)",
            "Peak memory": f"{summary['peak_memory_bytes'] / 2**20:,.0f} MiB ({holder})",
            **{name: f"{value} ({why})" for name, (value, why) in maxk_facts(summary["maxk"]).items()},
            **({"Saved to": summary["saved"]} if summary["saved"] else {}),
        }
    )
    rows = [(row["name"], row["layer"], row["kernel"] or "none", row["reason"]) for row in summary["kernels"]]
    print_table(("Layer", "Type", "Kernel", "Reason"), rows)


def _rank_facts(ranks: dict[str, Any] | None) -> dict[str, str]:
    if ranks is None:
        return {}
    return {
        "Ranks": f"{len(ranks['parts'])} ({ranks['backend']}). The kernels are rank 0's, the memory the fullest's",
        "Exchange": f"{ranks['halo_bytes_per_step']:,} bytes a step, for {ranks['cut_edges']:,} cut edges",
    }
