"""`gcnrt train`: train a network on nodes or on graphs, and say how it went."""

from typing import Annotated, Any

import torch
import typer

import gcnrt
from gcnrt import _native
from gcnrt.cli import options, ranks, resuming
from gcnrt.cli.amdahl import compare_with_relu
from gcnrt.cli.devices import choose_device
from gcnrt.cli.edge_values import with_generated_types
from gcnrt.cli.fingerprints import fingerprints
from gcnrt.cli.graphs.command import graph_recipe, train_on_graphs
from gcnrt.cli.models import make_network, widths_of
from gcnrt.cli.outcome import show, summary_of
from gcnrt.cli.output import Mistake, print_json, refusals_as_mistakes
from gcnrt.cli.reading import Reader, reads_data
from gcnrt.cli.recipes import ModelName, Recipe, recipe_for
from gcnrt.cli.rows import WHOLE
from gcnrt.cli.sampled import parse_fanout, train_on_samples
from gcnrt.cli.task import make_task, with_scaled_columns
from gcnrt.cli.training import Trainer
from gcnrt.datasets import Dataset


@reads_data
def train(
    reader: Reader,
    data: options.Data = None,
    model: options.Model = ModelName.gcn,
    hidden: options.Hidden = None,
    layers: Annotated[
        int | None, typer.Option(min=1, max=1024, help="Number of graph layers. 2, or as --fanout.")
    ] = None,
    heads: options.Heads = None,
    bases: options.Bases = None,
    maxk: options.MaxK = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Passes over the data. 200 for gcn on nodes.")] = None,
    fanout: Annotated[
        str | None, typer.Option(metavar="N,N,...", help="Train in batches, on this many neighbours in each hop.")
    ] = None,
    batch_size: Annotated[
        int | None,
        typer.Option(
            min=1, max=2**31 - 1, help="Graphs in a batch (32, or 256 from 10,000), or nodes with --fanout (1024)."
        ),
    ] = None,
    lr: Annotated[float | None, typer.Option(help="Adam's learning rate. 0.01 for gcn.")] = None,
    dropout: options.Dropout = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    kernel: options.Kernel = "auto",
    group_size: options.GroupSize = None,
    threads_per_block: options.ThreadsPerBlock = None,
    precision: options.Precision = options.PrecisionName.auto,
    checkpoint: resuming.File = None,
    checkpoint_every: resuming.Every = None,
    resume: resuming.Resume = False,
    timeout: ranks.Timeout = 600,
    as_json: options.Json = False,
) -> None:
    """Train a classifier of nodes or of graphs, then show its accuracy, speed, memory and kernels."""
    hops = None if fanout is None else parse_fanout(fanout, layers)
    sizes = {"hidden": hidden, "layers": len(hops) if hops else layers, "heads": heads, "bases": bases, "maxk": maxk}
    choice = {"kernel": kernel, "group_size": group_size, "threads_per_block": threads_per_block}
    training = {"fanout": hops, "epochs": epochs, "lr": lr, "dropout": dropout, "seed": seed, "kernel_options": choice}
    recipe = recipe_for(model, **sizes, **training)
    checkpoints = resuming.Checkpoints(checkpoint, checkpoint_every, resume)
    if hops and (checkpoint is not None or ranks.is_partitioned(data)):
        raise Mistake("--fanout works in one process, on a graph in one piece, and without --checkpoint. Leave it out.")
    if ranks.is_partitioned(data):
        if batch_size is not None:
            raise Mistake("--batch-size is for one process, but ranks train on the whole graph at once. Leave it out.")
        with gcnrt.options(precision=str(precision)):
            return ranks.train(reader, data, recipe, device, timeout, checkpoints, as_json)
    target, device_notes = choose_device(device)
    with refusals_as_mistakes(target, "Use a machine with more."):
        checkpoints.look()
    dataset = reader.load(data, seed, recentre=not checkpoints.unscaled)
    dataset = with_generated_types(dataset, model, seed) if data is None else dataset
    _ = _native.C  # A first use compiles, which must not happen under the progress bar or the clock.

    with gcnrt.options(precision=str(precision)):
        if hops:
            summary = train_on_samples(dataset, recipe, batch_size, epochs, target)
        elif dataset.labels_graphs:
            if checkpoint is not None:
                raise Mistake(f"--checkpoint is for classifying nodes, but {dataset.name} labels graphs. Leave it out.")
            recipe = graph_recipe(model, **sizes, **training)
            summary = train_on_graphs(dataset, recipe, batch_size, target)
        elif batch_size is not None:
            raise Mistake(f"--batch-size is for graphs with a label each, but {dataset.name} has none. Add --fanout.")
        else:
            summary = _train_on_nodes(dataset, recipe, target, checkpoints)
    summary["notes"][:0] = device_notes
    if as_json:
        print_json(summary)
    else:
        show(summary, recipe, target)


def _train_on_nodes(
    dataset: Dataset, recipe: Recipe, device: torch.device, checkpoints: resuming.Checkpoints
) -> dict[str, Any]:
    with refusals_as_mistakes(device, "Use a smaller --hidden or fewer --layers."):
        task = make_task(dataset, recipe.seed, device, recipe.model, checkpoints.unscaled)
        data = fingerprints(task, task.edge_index, task.edge_values, WHOLE) if checkpoints.path else {}
        task = task if checkpoints.unscaled else with_scaled_columns(task)
        torch.manual_seed(recipe.seed)
        trainer = Trainer(make_network(recipe, task), task, recipe)
        history = checkpoints.fit(trainer, data)
    summary = summary_of(dataset, trainer, widths_of(recipe, task), history, [*task.notes, *checkpoints.notes])
    if recipe.maxk is not None:  # Last, because the ReLU model must not count in the peak memory.
        summary["maxk"] = compare_with_relu(recipe, task, summary["notes"])
    return summary
