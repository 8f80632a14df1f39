"""`gcnrt profile`: where the time of a training step goes."""

import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import torch
import typer

import gcnrt
from gcnrt.cli import options
from gcnrt.cli.amdahl import compare_with_relu
from gcnrt.cli.devices import choose_device
from gcnrt.cli.inputs.edges import with_generated_types
from gcnrt.cli.models import make_network, widths_of
from gcnrt.cli.output import (
    Mistake,
    data_label,
    precision_label,
    print_facts,
    print_json,
    print_notes,
    print_text,
    refusals_as_mistakes,
)
from gcnrt.cli.reading import Reader, reads_data
from gcnrt.cli.recipes import ModelName, recipe_for
from gcnrt.cli.saving import check_outputs, writing
from gcnrt.cli.task import make_task
from gcnrt.cli.training import Trainer

DEFAULT_OUTPUT = Path("gcnrt-profile.html")


@reads_data
def profile(
    reader: Reader,
    data: options.Data = None,
    output: Annotated[
        list[Path] | None,
        typer.Option("--output", "-o", help=f"A .html, .json or .trace.json file; repeatable. Else {DEFAULT_OUTPUT}."),
    ] = None,
    model: options.Model = ModelName.gcn,
    hidden: options.Hidden = None,
    layers: options.Layers = 2,
    heads: options.Heads = None,
    bases: options.Bases = None,
    maxk: options.MaxK = None,
    dropout: options.Dropout = None,
    steps: Annotated[int, typer.Option(min=1, max=1000, help="Training steps to profile.")] = 10,
    warmup: Annotated[int, typer.Option(min=0, help="Steps to run first. With 0, building the graph shows.")] = 10,
    capture: Annotated[bool, typer.Option("--capture", help="Run the step through gcnrt.capture.")] = False,
    pyg: Annotated[bool, typer.Option("--pyg", help="Profile PyG's layers in place of gcnrt's.")] = False,
    python: Annotated[bool, typer.Option("--python", help="Record every Python call too.")] = False,
    nvtx: Annotated[bool, typer.Option("--nvtx", help="Only emit NVTX ranges, for running under Nsight.")] = False,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    kernel: options.Kernel = "auto",
    group_size: options.GroupSize = None,
    threads_per_block: options.ThreadsPerBlock = None,
    precision: options.Precision = options.PrecisionName.auto,
    as_json: options.Json = False,
) -> None:
    """Profile a training step, compare the kernels on its graph, and write a report."""
    from gcnrt import profiling
    from gcnrt.profiling import documents, hardware, study, text
    from gcnrt.profiling.findings import findings

    sizes = {"hidden": hidden, "layers": layers, "heads": heads, "bases": bases, "maxk": maxk}
    choice = {"kernel": kernel, "group_size": group_size, "threads_per_block": threads_per_block}
    recipe = recipe_for(model, **sizes, dropout=dropout, kernel_options=choice)
    target, device_notes = choose_device(device)
    if (nvtx or capture) and target.type != "cuda":
        raise Mistake(f"--{'nvtx' if nvtx else 'capture'} needs a GPU, but the device is the CPU. Leave it out.")
    if pyg and (kernel, group_size, threads_per_block) != ("auto", None, None):
        raise Mistake("--pyg runs PyG's layers, which take no --kernel, --group-size or --threads-per-block.")
    if pyg and precision != "auto":
        raise Mistake("--pyg runs PyG's layers, which take no --precision. Leave one of them out.")
    if pyg and maxk is not None:
        raise Mistake("--pyg runs PyG's layers, and PyG has none for --maxk. Leave one of them out.")
    check_outputs(outputs := output or [DEFAULT_OUTPUT], has_trace=True, inputs=[data])

    with (
        refusals_as_mistakes(target, "Use a smaller --hidden or fewer --layers."),
        gcnrt.options(precision=str(precision)),
    ):
        dataset = reader.load(data, seed)
        dataset = with_generated_types(dataset, model, seed) if data is None else dataset
        task = make_task(dataset, seed, target, model, timing=True)
        torch.manual_seed(seed)
        trainer = Trainer(make_network(recipe, task, pyg=pyg), task, recipe)
        step: Callable[[], object] = gcnrt.capture(trainer.step) if capture else trainer.step
        for _ in range(warmup):
            step()
        if nvtx:
            with profiling.nvtx():
                marked_us = hardware.wall_us(step, target, steps)
            return (print_json if as_json else print_facts)({"steps": steps, "step_ms": marked_us / 1e3})
        plain_ms = statistics.median(hardware.wall_us(step, target, steps) for _ in range(3)) / 1e3 if warmup else None
        with gcnrt.profile(device=target, python=python, unprofiled_ms=plain_ms) as recording:
            for _ in range(steps):
                step()
                recording.step()
        for path in outputs:  # Traces first, so that they outlive a failure in what is made from them.
            if documents.kind_of(path) == "trace":
                with writing(path):
                    recording.save(path)
        with gcnrt.options(precision="auto"):  # Not every kernel reads low-precision rows.
            sections = study.study(gcnrt.Graph(task.edge_index, dataset.num_nodes), recipe.hidden)
        notes = [*device_notes, *dataset.notes, *task.notes]
        if maxk is not None:
            sections["maxk"] = compare_with_relu(recipe, task, notes, capture)

    document = recording.document() | sections
    document |= {
        "name": dataset.name,
        "stand_in": dataset.stand_in,
        "model": recipe.describe(widths_of(recipe, task.schema))
        + precision_label(precision)
        + ", PyG's layers" * pyg
        + ", captured" * capture,
        "notes": notes,
    }
    document["findings"] = findings(document)
    for path in outputs:
        if documents.kind_of(path) != "trace":
            with writing(path):
                documents.save(path, document)
    if as_json:
        return print_json(document)
    print_notes(document["notes"])
    print_facts({"Data": data_label(dataset.name, dataset.stand_in), "Model": document["model"]})
    print_text(f"\n{text.profile_table(document)}\n")
    print_facts({"Wrote": ", ".join(map(str, outputs))})
