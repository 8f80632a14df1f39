"""`gcnrt partition`: divide a graph among ranks, and say how much of it they will have to exchange."""

import enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import torch
import typer

import gcnrt
from gcnrt.cli import options
from gcnrt.cli.inputs.edges import mirrored
from gcnrt.cli.output import data_label, print_facts, print_json, print_notes, print_table, refusals_as_mistakes
from gcnrt.cli.reading import Reader, reads_data
from gcnrt.cli.saved.model import kept_options
from gcnrt.cli.saved.plain import to_plain
from gcnrt.cli.task import make_task
from gcnrt.datasets.dataset import MASKS, Dataset

if TYPE_CHECKING:
    from gcnrt.distributed import Partition, PartSizes

_CPU = torch.device("cpu")


class Method(enum.StrEnum):
    metis = "metis"
    ranges = "ranges"


@reads_data
def partition(
    reader: Reader,
    data: options.Data = None,
    *,
    parts: Annotated[int, typer.Option(min=1, max=4096, help="How many: one for each rank.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    method: Annotated[Method, typer.Option(help="metis cuts few edges. ranges keeps the nodes' order.")] = Method.metis,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a partition that is in --out.")] = False,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds what DATA lacks: features, a split.")] = 0,
    as_json: options.Json = False,
) -> None:
    """Divide a graph into parts for torchrun, then show the cut and the halo."""
    from gcnrt.distributed.store import check_writable

    with refusals_as_mistakes(_CPU, "Use a machine with more, or --method ranges."):
        check_writable(out, overwrite)
        dataset = reader.load(data, seed)
        whole = partition_of(dataset, parts, method, seed, reading=kept_options(reader, dataset))
        whole.save(out, overwrite)
    about = {name: value for name, value in whole.about.items() if name not in ("schema", "reading")}
    facts = partition_facts(whole.sizes)
    if as_json:
        print_json({**about, **facts, "out": str(out), "fingerprint": whole.fingerprint})
        return
    nodes, edges, cut, halo = (facts[name] for name in ("nodes", "edges", "cut_edges", "halo_rows"))
    print_notes(about["notes"])
    print_facts(
        {
            "Data": f"{data_label(about['dataset'], about['stand_in'])}: {nodes:,} nodes, {edges:,} edges",
            "Cut": f"{cut:,} edges ({cut / max(edges, 1):.1%})",
            "Halo": f"{halo:,} rows a layer ({halo / nodes:.1%} of the nodes)",
            "Largest part": "{node_imbalance:.2f}x the mean in nodes, {edge_imbalance:.2f}x in edges".format(**facts),
            "Written to": out,
        }
    )
    rows = [(index, *(f"{count:,}" for count in sizes)) for index, sizes in enumerate(whole.sizes)]
    print_table(("Part", "Nodes", "Edges", "Cut edges", "Rows received", "Rows sent"), rows)


def partition_of(
    dataset: Dataset,
    parts: int,
    method: Method,
    seed: int,
    unscaled: bool = False,
    reading: dict[str, Any] | None = None,
) -> "Partition":
    """With the features, labels and split that `gcnrt train` would use. The ranks scale the columns.

    It keeps the schema and the `reading` options for `--save`, unless the labels are made up.
    """
    task, nodes = make_task(dataset, seed, _CPU, unscaled=unscaled), dataset.num_nodes
    edges = mirrored(dataset) if task.schema.edges.is_mirrored else dataset
    splits = zip(MASKS, (task.train, task.val, task.test), strict=True)
    masks = {name: torch.zeros(nodes, dtype=torch.bool).index_fill_(0, ids, True) for name, ids in splits}
    try:
        owner = gcnrt.distributed.assign(edges.edge_index, nodes, parts, str(method), graph_ptr=dataset.graph_ptr)
    except ImportError as error:
        raise ImportError(f"{error} Or use --method ranges, which may cut far more edges.") from error
    model = {"schema": to_plain(task.schema), "reading": reading or {}} if task.is_scored else {}
    return gcnrt.distributed.Partition(
        edges.edge_index,
        nodes,
        parts,
        owner=owner,
        edge_weight=edges.edge_weight,
        node_data={**({} if task.x is None else {"x": task.x}), "y": task.y, **masks},
        edge_data={} if edges.edge_attr is None else {"edge_attr": edges.edge_attr},
        about={"dataset": dataset.name, "stand_in": dataset.stand_in, "notes": [*dataset.notes, *task.notes], **model},
    )


def partition_facts(sizes: list["PartSizes"]) -> dict[str, Any]:
    nodes, edges, cut, halo, _ = zip(*sizes, strict=True)
    return {
        "nodes": sum(nodes),
        "edges": sum(edges),
        "cut_edges": sum(cut),
        "halo_rows": sum(halo),
        "node_imbalance": _imbalance(nodes),
        "edge_imbalance": _imbalance(edges),
        "parts": [each._asdict() for each in sizes],
    }


def _imbalance(counts: tuple[int, ...]) -> float:
    return max(counts) * len(counts) / sum(counts) if any(counts) else 1.0
