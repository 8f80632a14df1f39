"""`gcnrt train` under torchrun, or on what `gcnrt partition` wrote."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import torch
import torch.distributed as dist
import typer

from gcnrt.cli.devices import choose_device
from gcnrt.cli.inputs.rows import Rows
from gcnrt.cli.inputs.schema import with_scaled_columns
from gcnrt.cli.models import make_network
from gcnrt.cli.outcome import show, summary_of
from gcnrt.cli.output import Failure, Mistake, print_json, refusals_as_mistakes
from gcnrt.cli.partition import Method, partition_facts, partition_of
from gcnrt.cli.reading import Reader
from gcnrt.cli.recipes import ModelName, Recipe
from gcnrt.cli.resuming import Checkpoints
from gcnrt.cli.saved.model import check_model_target, kept_options, save_model
from gcnrt.cli.saving import inputs_named
from gcnrt.datasets import Dataset

# gcnrt.distributed brings in PyG, which other commands should not wait for. So functions import it.
if TYPE_CHECKING:
    from gcnrt.distributed import PartitionedGraph

MODELS = (ModelName.gcn, ModelName.sage, ModelName.gin, ModelName.graphconv, ModelName.gat)
SEED_STRIDE = 1_000_003  # Between ranks, so that runs with neighbouring seeds share no stream of numbers.

Timeout = Annotated[
    int, typer.Option(min=1, max=10**6, help="Under torchrun: the seconds after which a silent rank counts as lost.")
]


def is_partitioned(data: str | None) -> bool:
    from gcnrt.distributed import group, store

    return group.is_launched() or (data is not None and store.is_partition(data))


def train(
    reader: Reader,
    data: str | None,
    recipes: Callable[..., Recipe],
    device: str,
    timeout: int,
    checkpoints: Checkpoints,
    save: Path | None,
    as_json: bool,
) -> None:
    from gcnrt.distributed.group import failing_together, rank_and_size

    if (recipe := recipes()).model not in MODELS:
        raise Mistake(f"--model is {recipe.model}, but a partitioned graph takes {', '.join(MODELS)}.")
    with _joined(device, timeout) as (target, notes):
        is_first = rank_and_size()[0] == 0
        with failing_together(Mistake):
            if is_first and save is not None:
                check_model_target(save, [checkpoints.path, *inputs_named(reader, data)])
        checkpoints.look()
        graph = _graph(reader, data, recipe.seed, target, notes, checkpoints.unscaled)
        if "y" in graph.node_data and graph.node_data["y"].is_floating_point():
            recipe = recipes("targets")
        summary = _fit(graph, str(graph.about.get("dataset", data)), recipe, checkpoints, save, notes)
    if is_first and as_json:
        print_json(summary)
    elif is_first:
        show(summary, recipe, target)


def _fit(
    graph: "PartitionedGraph", name: str, recipe: Recipe, checkpoints: Checkpoints, save: Path | None, notes: list[str]
) -> dict[str, Any]:
    from gcnrt.cli.rank_training import RankTrainer, fingerprints_of, task_of, whole_model
    from gcnrt.distributed.group import failing_together, gather, rank_and_size

    if save is not None and "schema" not in graph.about:
        raise Mistake(f"--save needs parts that gcnrt partition made from labelled data, unlike those of {name}.")
    task, rank = task_of(graph, recipe.model, name), rank_and_size()[0]
    data = fingerprints_of(task, graph, recipe.model) if checkpoints.path else {}
    if not checkpoints.unscaled:
        task = with_scaled_columns(task, task.notes, Rows(graph.nodes, gather), Rows(graph.edge_ids, gather))
    torch.manual_seed(recipe.seed)
    trainer = RankTrainer(make_network(recipe, task), task, recipe, graph)
    if rank:
        torch.manual_seed(recipe.seed + rank * SEED_STRIDE)  # Each rank drops other features.
    history = checkpoints.fit(trainer, data, shows_progress=rank == 0)

    notes = [*notes, *graph.about.get("notes", []), *task.notes, *checkpoints.notes]
    facts = partition_facts(graph.sizes)
    no_edges = torch.empty(2, facts.pop("edges"), device="meta")  # Only their number is known here.
    whole = Dataset(name, no_edges, facts.pop("nodes"), stand_in=bool(graph.about.get("stand_in")))
    summary = summary_of(whole, trainer, history, notes)
    if save is not None:
        model, summary["saved"] = whole_model(trainer, graph), str(save)
        with failing_together(Mistake):
            if rank == 0:
                save_model(save, model)
    own = {"peak_memory_bytes": summary["peak_memory_bytes"], "halo_bytes_per_step": trainer.bytes_per_step}
    own["kernels"] = [row["kernel"] for row in summary["kernels"]]
    facts["parts"] = parts = [sizes | each for sizes, each in zip(facts["parts"], gather(own), strict=True)]
    facts["backend"] = "none" if not dist.is_initialized() else "nccl" if "nccl" in dist.get_backend() else "gloo"
    facts["halo_bytes_per_step"] = sum(each["halo_bytes_per_step"] for each in parts)
    peak = max(each["peak_memory_bytes"] for each in parts)
    return summary | {"peak_memory_bytes": peak, "distributed": facts}


@contextmanager
def _joined(device: str, timeout: int) -> Iterator[tuple[torch.device, list[str]]]:
    """(this rank's device, notes), with the ranks' failures turned into one line."""
    from gcnrt.distributed import LostRankError, group

    target, notes = choose_device(device)
    try:
        if group.is_launched():
            target = group.init(target if ":" in device else target.type, timeout)
            if target.type == "cuda" and "nccl" not in dist.get_backend():
                notes.append("Ranks share a GPU, so their rows travel through the host. Start one for each GPU.")
        with group.watching_ranks(), refusals_as_mistakes(target, "Use more ranks, or a smaller --hidden."):
            yield target, notes
    except LostRankError as error:
        raise Failure(f"{error} Look for that rank's error. If it was only slow, raise --timeout.") from error
    if dist.is_initialized():
        # DDP must let go of the group first. Its destructor keeps the GIL, which Gloo's threads need in order to end.
        gc.collect()
        dist.destroy_process_group()


def _graph(
    reader: Reader, data: str | None, seed: int, device: torch.device, notes: list[str], unscaled: bool
) -> "PartitionedGraph":
    from gcnrt.distributed import PartitionedGraph, group, store
    from gcnrt.graph import metis

    rank, size = group.rank_and_size()
    # All follow rank 0, so that a machine without the folder is named, and not waited for.
    if group.from_first(data is not None and store.is_partition(data)):
        if given := [name for name, value in reader.options.items() if value is not None]:
            raise Mistake(f"{data} is partitioned already, so give --{given[0].replace('_', '-')} to gcnrt partition.")
        return PartitionedGraph.load(str(data), device)
    whole = None
    with group.failing_together(Mistake):
        if rank == 0:
            method = Method.metis if metis.is_installed() else Method.ranges
            if (dataset := reader.load(data, seed, recentre=not unscaled)).labels_graphs:
                raise Mistake(f"{dataset.name} labels graphs, but ranks classify nodes. Train it without torchrun.")
            whole = partition_of(dataset, size, method, seed, unscaled, kept_options(reader, dataset))
            if method == Method.ranges and any(each.cut_edges for each in whole.sizes):
                notes.append(
                    "The parts are ranges of nodes. METIS would cut fewer edges: pip install 'gcnrt[partition]'."
                )
    return PartitionedGraph.scatter(whole, device)
