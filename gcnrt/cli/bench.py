"""`gcnrt bench`: kernels beside cuSPARSE, and training steps beside PyG."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gcnrt
from gcnrt import datasets
from gcnrt.cli import options
from gcnrt.cli.devices import choose_device
from gcnrt.cli.output import Mistake, is_out_of_memory, print_json, print_notes, print_text
from gcnrt.cli.reading import Reader, reads_data
from gcnrt.cli.recipes import ModelName, Recipe, recipe_for
from gcnrt.cli.saving import check_outputs, writing
from gcnrt.cli.step_times import compare_steps
from gcnrt.units import printable

DEFAULT_OUTPUTS = [Path("gcnrt-bench.html"), Path("gcnrt-bench.json")]
COLUMN_WIDTHS = (10, 11, 8, 9, 9, 6, 9, 9, 6)  # After the name. Rows are printed before all are known.


@reads_data
def bench(
    reader: Reader,
    data: Annotated[
        list[str] | None, typer.Argument(metavar="[DATA]...", help="Files, folders or names. Else 15 named graphs.")
    ] = None,
    output: Annotated[
        list[Path] | None,
        typer.Option("--output", "-o", help="A .html or .json file; repeatable. Else gcnrt-bench.html and .json."),
    ] = None,
    model: options.Model = ModelName.gcn,
    hidden: Annotated[int, typer.Option(min=1, max=65536, help="Width of the hidden layers and the kernels.")] = 64,
    layers: options.Layers = 2,
    heads: options.Heads = None,
    steps: Annotated[int, typer.Option(min=0, help="Training steps to time. With 0, only kernels are timed.")] = 10,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Time each kernel beside cuSPARSE and a training step beside PyG, and write a report."""
    from gcnrt.profiling import documents, hardware, tables, text
    from gcnrt.profiling.findings import findings

    recipe = recipe_for(model, hidden=hidden, layers=layers, heads=heads, seed=seed)
    target, device_notes = choose_device(device)
    names = data or _paper_graphs(reader)
    check_outputs(outputs := output or DEFAULT_OUTPUTS, inputs=names)
    document = documents.new("bench", hardware.describe(target))
    document |= {"model": f"{model}, {layers} layers", "width": hidden, "planned": names, "graphs": []}
    widths = (max(len(printable(Path(name).name)) for name in ["Graph", *names]), *COLUMN_WIDTHS)

    def show(cells: list[str]) -> None:
        print_text(text.line(cells, widths, tables.bench([], document["device"]).text_columns), stderr=as_json)

    print_notes(device_notes, stderr=True)
    for name in names:
        entry: dict[str, Any] = {"name": Path(name).name, "stand_in": False, "notes": [], "error": None}
        try:
            _measure(entry, reader.load(name, seed, target), recipe, steps)
        except (Mistake, ValueError, RuntimeError, MemoryError) as error:
            entry["error"] = "It ran out of memory." if is_out_of_memory(error) else str(error)
            if data and not document["graphs"] and isinstance(error, Mistake):  # Nothing is lost by stopping.
                raise Mistake(entry["error"]) from error
        if not document["graphs"]:
            show(tables.bench([], document["device"]).headings)
        document["graphs"].append(entry)
        document["findings"] = findings(document)
        show(tables.bench([entry], document["device"]).rows[0])
        for path in outputs:
            with writing(path):
                documents.save(path, document)

    if as_json:
        print_json(document)
    else:
        wrote = printable(", ".join(map(str, outputs)))
        print_text(f"\n{text.bullets(document['findings'])}\n\nOn {document['device']['name']}. Wrote {wrote}")
    if failed := [f"{entry['name']}: {entry['error']}" for entry in document["graphs"] if entry["error"]]:
        raise Mistake(" ".join(failed))


def _paper_graphs(reader: Reader) -> list[str]:
    """The real graph where it is at hand or may be fetched, and else its stand-in."""
    may_fetch, folder = reader.options["download"], reader.options["data_dir"]
    if folder is not None and not may_fetch and not folder.expanduser().is_dir():
        raise Mistake(f"--data-dir is {folder}, but there is no such folder.")
    return [name if may_fetch or datasets.is_local(name, folder) else f"{name}~" for name in datasets.PAPER_GRAPHS]


def _measure(entry: dict[str, Any], dataset: datasets.Dataset, recipe: Recipe, steps: int) -> None:
    """Fills `entry` bit by bit, so that a failure keeps what came before it."""
    from gcnrt.profiling import study

    entry.update(name=dataset.name, stand_in=dataset.stand_in, notes=dataset.notes)
    entry.update(study.study(gcnrt.Graph(dataset.edge_index, dataset.num_nodes), recipe.hidden))
    if steps:
        entry["training"] = compare_steps(dataset, recipe, steps)
