"""`gcnrt predict`: what a saved model says of a graph."""

from pathlib import Path
from typing import Annotated

import typer

import gcnrt
from gcnrt._native.files import resolved
from gcnrt.cli import options
from gcnrt.cli.devices import choose_device
from gcnrt.cli.inputs.edges import with_generated_types
from gcnrt.cli.objectives import Columns, Links, named_columns
from gcnrt.cli.output import Mistake, data_label, print_facts, print_json, print_notes, refusals_as_mistakes
from gcnrt.cli.reading import Reader, reads_data
from gcnrt.cli.saved.answers import answer
from gcnrt.cli.saved.model import Model, load_model
from gcnrt.cli.saving import check_target, inputs_named

TOP = 10


@reads_data
def predict(
    reader: Reader,
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="What gcnrt train --save wrote.")],
    data: options.Data = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="The predictions: .csv, .tsv or .parquet.")
    ] = None,
    embeddings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Each node's or graph's embedding: likewise, or .npy.")
    ] = None,
    top: Annotated[int | None, typer.Option(min=1, help=f"New links for each node. {TOP}.")] = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Write each node's class, value or best new links, by a saved model."""
    from gcnrt.cli.saved import tables
    from gcnrt.distributed.store import is_partition

    if output is None and embeddings is None:
        raise Mistake("There is nothing to write. Add -o predictions.csv, or --embeddings FILE.")
    for option, path, other, more in ("--output", output, embeddings, []), ("--embeddings", embeddings, None, [".npy"]):
        if path is not None:
            check_target(path, option, [model, other, *inputs_named(reader, data)])
            if path.suffix.lower() not in (suffixes := [*tables.SUFFIXES, *more]):
                raise Mistake(f"{option} is {path}, but must end in one of {', '.join(suffixes)}.")
    saved = load_model(model)
    if top is not None and not isinstance(saved.schema.objective, Links):
        raise Mistake(f"--top is for links, but {model} is for {saved.schema.task}. Leave it out.")
    if data is not None and is_partition(data):
        raise Mistake(f"{data} holds a graph's parts, which have no ids. Give the files that it was made from.")
    target, notes = choose_device(device)
    dataset = _reader_for(saved, reader, notes).load(data, saved.recipe.seed)
    dataset = with_generated_types(dataset, saved.recipe.model, saved.recipe.seed) if data is None else dataset
    if dataset.num_nodes == 0:
        raise Mistake(f"{dataset.name} has no nodes, so there is nothing to predict.")
    with refusals_as_mistakes(target, "Use --device cpu."), gcnrt.options(precision=saved.precision):
        found = answer(saved, dataset, target, top or TOP, embeds=embeddings is not None)

    notes += dataset.notes
    vectors = [*found.keys, *named_columns("embedding", found.embeddings)] if embeddings else []
    files = [(path, columns) for path, columns in ((output, found.predictions), (embeddings, vectors)) if path]
    for path, columns in files:
        _spare_data(path, columns, data)
    for path, columns in files:
        if path.suffix.lower() == ".npy":
            tables.write_array(path, found.embeddings.cpu().numpy())
        else:
            tables.write_table(path, columns, notes)
    rows, names = len(found.predictions[0][1]), [name for name, _ in found.predictions]
    if as_json:
        about = {"dataset": dataset.name, "task": saved.schema.task, "nodes": dataset.num_nodes, "device": str(target)}
        written = {"output": output and str(output), "embeddings": embeddings and str(embeddings)}
        return print_json({**about, "edges": dataset.num_edges, "rows": rows, **written, "notes": notes})
    print_notes(notes)
    size = f"{dataset.num_nodes:,} nodes, {dataset.num_edges:,} edges"
    facts = {
        "Data": f"{data_label(dataset.name, dataset.stand_in)}: {size}",
        "Model": f"{saved.recipe.model}, for {saved.schema.task}",
        "Predictions": output and f"{output}: {rows:,} rows of {', '.join(names[:10])}",
        "Embeddings": embeddings and "{}: {:,} rows of {:,} numbers".format(embeddings, *found.embeddings.shape),
    }
    print_facts({name: fact for name, fact in facts.items() if fact})


def _reader_for(model: Model, reader: Reader, notes: list[str]) -> Reader:
    """With the options, the columns and the encodings of the training run, where the command line gives no others."""
    kept = {name: value for name, value in model.reading.items() if reader.options.get(name) is None}
    columns = {what: names for what, names in kept.pop("columns", {}).items() if reader.options.get(what) is None}
    if kept:
        flags = (f"--{'no-' * (value is False)}{name.replace('_', '-')}" for name, value in kept.items())
        notes.append(f"As in training, the data is read with its {', '.join(flags)}.")
    features = model.schema.features
    encodings = [] if features is None else features.encodings
    return Reader(reader.options | kept | {"encodings": encodings, "columns": columns})


def _spare_data(path: Path, columns: Columns, data: str | None) -> None:
    """A file in DATA's folder may be one of its own, so it is replaced only if it is an earlier answer."""
    from gcnrt.cli.saved.tables import names_in

    if data and (target := resolved(path)).exists() and target.is_relative_to(resolved(data)):
        if names_in(target) != [name for name, _ in columns]:
            raise Mistake(f"{path} is in the folder {data}, and may be part of the data. Name another file.")
