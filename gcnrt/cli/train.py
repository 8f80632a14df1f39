"""`gcnrt train`: train a network to classify nodes, and say how it went."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import torch
import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

import gcnrt
from gcnrt import _native, datasets
from gcnrt.cli import options
from gcnrt.cli.devices import choose_device, device_label, peak_memory_bytes
from gcnrt.cli.models import ModelName, Network
from gcnrt.cli.output import Mistake, console, print_facts, print_json, print_notes, print_table
from gcnrt.cli.task import make_task
from gcnrt.cli.training import Epoch, History, Trainer, fit


def train(
    data: options.Data = None,
    model: options.Model = ModelName.gcn,
    hidden: options.Hidden = 16,
    layers: options.Layers = 2,
    epochs: Annotated[int, typer.Option(min=1, help="Passes over the whole graph.")] = 200,
    lr: Annotated[float, typer.Option(help="Adam's learning rate.")] = 0.01,
    dropout: Annotated[float, typer.Option(help="Share of each layer's inputs to drop.")] = 0.5,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    kernel: options.Kernel = "auto",
    group_size: options.GroupSize = None,
    threads_per_block: options.ThreadsPerBlock = None,
    as_json: options.Json = False,
) -> None:
    """Train a node classifier, then show its accuracy, speed, memory and kernels."""
    if not 0 < lr < math.inf:
        raise Mistake(f"--lr is {lr}, but it must be a finite number above 0, such as 0.01.")
    if not 0 <= dropout < 1:
        raise Mistake(f"--dropout is {dropout}, but it must be at least 0 and below 1, such as 0.5.")
    target, device_notes = choose_device(device)
    dataset = datasets.generated(seed) if data is None else datasets.load(data, seed=seed)
    _ = _native.C  # A first use compiles, which must not happen under the progress bar or the clock.

    with _refusals_as_mistakes(target):
        task = make_task(dataset, seed, target)
        torch.manual_seed(seed)
        widths = [task.x.shape[1], *[hidden] * (layers - 1), task.num_classes]
        network = Network(
            model, widths, dropout, kernel=kernel, group_size=group_size, threads_per_block=threads_per_block
        ).to(target)
        history = _fit_with_progress(Trainer(network, task, lr), epochs)

    notes = [*device_notes, *dataset.notes, *task.notes]
    if task.edge_weight is not None and not model.takes_edge_weight:
        notes.append(f"The edge weights are not used, because {model} layers take none.")
    summary = {
        "dataset": dataset.name,
        "stand_in": dataset.stand_in,
        "nodes": dataset.num_nodes,
        "edges": dataset.num_edges,
        "model": str(model),
        "widths": widths,
        "device": str(target),
        "seed": seed,
        "epochs": epochs,
        "best_epoch": history.best.number,
        "loss": history.epochs[-1].loss,
        "val_accuracy": history.best.val_accuracy,
        "test_accuracy": history.best.test_accuracy,
        "epoch_ms": history.epoch_ms,
        "first_epoch_ms": history.epochs[0].step_ms,
        "peak_memory_bytes": peak_memory_bytes(target),
        "kernels": [
            {"name": row.name, "layer": row.layer, "kernel": row.kernel, "reason": row.reason}
            for row in gcnrt.report(network)
        ],
        "notes": notes,
    }
    if as_json:
        print_json(summary)
    else:
        _show(summary, target)


@contextmanager
def _refusals_as_mistakes(device: torch.device) -> Iterator[None]:
    """The layers know which options can run, and their refusals already name the value and the way out."""
    try:
        yield
    except (ValueError, NotImplementedError, ImportError) as error:
        raise Mistake(str(error)) from error
    except (RuntimeError, MemoryError) as error:
        if not isinstance(error, torch.OutOfMemoryError | MemoryError) and "can't allocate memory" not in str(error):
            raise
        raise Mistake(f"Training ran out of memory on {device}. Use a smaller --hidden or fewer --layers.") from error


def _fit_with_progress(trainer: Trainer, epochs: int) -> History:
    terminal = console(stderr=True)
    columns = (TextColumn("training"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), "{task.description}")
    with Progress(*columns, console=terminal, transient=True, disable=not terminal.is_terminal) as progress:
        bar = progress.add_task("", total=epochs)

        def advance(epoch: Epoch) -> None:
            accuracy = "" if epoch.val_accuracy is None else f", validation {epoch.val_accuracy:.1%}"
            progress.update(bar, completed=epoch.number, description=f"loss {epoch.loss:.3f}{accuracy}")

        return fit(trainer, epochs, advance)


def _show(summary: dict[str, Any], device: torch.device) -> None:
    stand_in = " (a generated stand-in)" if summary["stand_in"] else ""
    accuracy = "not measured"
    if summary["test_accuracy"] is not None:
        accuracy = f"{summary['test_accuracy']:.1%}, at epoch {summary['best_epoch']} of {summary['epochs']}"
    holder = "tensors on the GPU" if device.type == "cuda" else "the whole process"
    print_notes(summary["notes"])
    print_facts(
        {
            "Data": f"{summary['dataset']}{stand_in}: {summary['nodes']:,} nodes, {summary['edges']:,} edges",
            "Model": f"{summary['model']}, widths {' > '.join(map(str, summary['widths']))}",
            "Device": device_label(device),
            "Test accuracy": accuracy,
            "Time per epoch": f"{summary['epoch_ms']:.2f} ms (the first took {summary['first_epoch_ms']:.0f} ms)",
            "Peak memory": f"{summary['peak_memory_bytes'] / 2**20:,.0f} MiB ({holder})",
        }
    )
    rows = [(row["name"], row["layer"], row["kernel"] or "none", row["reason"]) for row in summary["kernels"]]
    print_table(("Layer", "Type", "Kernel", "Reason"), rows)
