"""`gcnrt analyze`: a graph's statistics and type, and the kernel that it would get."""

import enum
from dataclasses import asdict
from typing import Annotated

import torch
import typer

import gcnrt
from gcnrt.cli import options
from gcnrt.cli.devices import choose_device, device_label
from gcnrt.cli.output import data_label, print_facts, print_json, print_notes, print_table, refusals_as_mistakes
from gcnrt.cli.reading import Reader, reads_data
from gcnrt.units import duration

HISTOGRAM_WIDTH = 40  # Characters.


class DType(enum.StrEnum):
    float32 = "float32"
    float64 = "float64"
    float16 = "float16"
    bfloat16 = "bfloat16"


@reads_data
def analyze(
    reader: Reader,
    data: options.Data = None,
    width: Annotated[int, typer.Option(min=1, max=65536, help="Width of the features to aggregate.")] = 64,
    dtype: Annotated[DType, typer.Option(help="Type of the features.")] = DType.float32,
    measure: Annotated[bool, typer.Option("--measure", help="Time the candidates, as long training would.")] = False,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Show a graph's statistics and type, the kernel that would run on it, and why."""
    target, device_notes = choose_device(device)
    with refusals_as_mistakes(target, "Use a smaller --width, or --device cpu."):
        dataset = reader.load(data, seed)
        graph = gcnrt.Graph(dataset.edge_index.to(target), dataset.num_nodes)
        if measure:
            graph.optimize(width, getattr(torch, dtype))
        statistics, decision = asdict(gcnrt.analyze(graph)), gcnrt.explain_kernel(graph, width, getattr(torch, dtype))
    notes = [*device_notes, *dataset.notes]
    if as_json:
        about = {"dataset": dataset.name, "stand_in": dataset.stand_in, "device": str(target)}
        print_json({**about, **statistics, "width": width, "dtype": str(dtype), **asdict(decision), "notes": notes})
        return

    from gcnrt.profiling import tables

    print_notes(notes)
    print_facts(
        {
            "Data": data_label(dataset.name, dataset.stand_in),
            **tables.graph_facts(statistics),
            "Device": device_label(target),
            "Kernel": f"{decision.kernel}, for {dtype} features of width {width}",
            "Reason": decision.reason,
        }
    )
    rows = [
        (each.kernel, *map(duration, (each.estimated_us, each.measured_us, each.preparation_us)), each.settings)
        for each in decision.candidates
    ]
    print_table(("Candidate", "Estimated", "Measured", "To prepare", "Settings"), rows)
    bins = statistics["degree_histogram"]
    fullest = max(1, *(nodes for _, nodes in bins))
    rows_by_degree = [(f"{top:,}", f"{nodes:,}", "#" * -(-HISTOGRAM_WIDTH * nodes // fullest)) for top, nodes in bins]
    print_table(("Degree up to", "Nodes", ""), rows_by_degree)
