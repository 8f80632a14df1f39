"""`gcnrt train`: train a network on nodes, links or graphs, and say how it went."""

import enum
from functools import partial
from typing import Annotated

import typer

import gcnrt
from gcnrt import _native
from gcnrt.cli import options, ranks, resuming
from gcnrt.cli.amdahl import compare_with_relu
from gcnrt.cli.devices import choose_device
from gcnrt.cli.inputs.edges import with_generated_types
from gcnrt.cli.outcome import show, summary_of
from gcnrt.cli.output import Mistake, print_json, refusals_as_mistakes
from gcnrt.cli.reading import Reader, reads_data
from gcnrt.cli.recipes import ModelName, recipe_for
from gcnrt.cli.sampled import parse_fanout
from gcnrt.cli.saved import model as saved
from gcnrt.cli.saving import inputs_named
from gcnrt.cli.task import labels_nodes
from gcnrt.cli.trainers import trainer_for


class TaskName(enum.StrEnum):
    node = "node"
    link = "link"


@reads_data
def train(
    reader: Reader,
    data: options.Data = None,
    task: Annotated[
        TaskName, typer.Option(help="node learns the labels, of nodes or of graphs. link learns the edges.")
    ] = TaskName.node,
    save: saved.File = None,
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
    """Train a model of nodes, links or graphs, then show its scores, speed, memory and kernels."""
    hops, is_link = None if fanout is None else parse_fanout(fanout, layers), task == TaskName.link
    sizes = {"hidden": hidden, "layers": len(hops) if hops else layers, "heads": heads, "bases": bases, "maxk": maxk}
    choice = {"kernel": kernel, "group_size": group_size, "threads_per_block": threads_per_block}
    training = {"fanout": hops, "batch_size": batch_size, "epochs": epochs, "lr": lr, "dropout": dropout, "seed": seed}
    recipes = partial(recipe_for, model, **sizes, **training, kernel_options=choice)
    recipes()  # Mistakes in the options are found before the data is read.
    checkpoints = resuming.Checkpoints(checkpoint, checkpoint_every, resume)
    if hops and (checkpoint is not None or ranks.is_partitioned(data)):
        raise Mistake("--fanout works in one process, on a graph in one piece, and without --checkpoint. Leave it out.")
    if is_link and (hops or maxk or batch_size or ranks.is_partitioned(data)):
        raise Mistake("--task link works in one process, and without --fanout, --batch-size and --maxk.")
    if ranks.is_partitioned(data):
        if batch_size is not None:
            raise Mistake("--batch-size is for one process, but ranks train on the whole graph at once. Leave it out.")
        with gcnrt.options(precision=str(precision)):
            return ranks.train(reader, data, recipes, device, timeout, checkpoints, save, as_json)
    if save is not None:
        saved.check_model_target(save, [checkpoint, *inputs_named(reader, data)])
    target, device_notes = choose_device(device)
    with refusals_as_mistakes(target, "Use a machine with more."):
        checkpoints.look()
    dataset = reader.load(data, seed, recentre=not checkpoints.unscaled)
    dataset = with_generated_types(dataset, model, seed) if data is None else dataset
    if save is not None and not is_link and not dataset.labels_graphs and not labels_nodes(dataset):
        raise Mistake(f"{dataset.name} has no labels, so there is no model to --save. Add --label, or --task link.")
    _ = _native.C  # A first use compiles, which must not happen under the progress bar or the clock.

    smaller = "--batch-size or --hidden" if hops or dataset.labels_graphs else "--hidden or fewer --layers"
    with gcnrt.options(precision=str(precision)), refusals_as_mistakes(target, f"Use a smaller {smaller}."):
        trainer, fingerprints = trainer_for(dataset, is_link, recipes, target, checkpoints)
        history = checkpoints.fit(trainer, fingerprints)
        summary = summary_of(dataset, trainer, history, [*trainer.task.notes, *checkpoints.notes])
        if save is not None:
            reading = saved.kept_options(reader, dataset)
            saved.save_model(save, saved.with_split(saved.model_of(trainer, reading), trainer.task))
            summary["saved"] = str(save)
        if maxk is not None and not hops:  # Last, because the ReLU model must not count in the peak memory.
            summary["maxk"] = compare_with_relu(trainer.recipe, trainer.task, summary["notes"])
    summary["notes"][:0] = device_notes
    if as_json:
        print_json(summary)
    else:
        show(summary, trainer.recipe, target)
