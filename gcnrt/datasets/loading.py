"""From a name or a path to a data set."""

import difflib
import os
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch

from . import catalog, downloads
from .dataset import Dataset
from .edits import add_reverses
from .errors import DatasetError
from .options import Options, PathLike
from .recognition import read_path
from .stand_ins import stand_in
from .synthetic import generated


def load(name_or_path: PathLike, **options: Any) -> Dataset:
    """Read a graph from a file or folder, or get one by name.

    Args:
        name_or_path: A file or folder in any format of ``docs/datasets.md``; one of `NAMED_GRAPHS`; such a name
            followed by ``~``, for a seeded stand-in of its type and size; or "generated". A path that exists wins
            over a name, except over a stand-in's.
        options: The fields of `Options`. None is the same as leaving one out.

    Raises:
        DatasetError: The file is broken or ambiguous, or the name is unknown or not downloaded.

    Example:
        >>> data = load("edges.csv", features="nodes.csv", undirected=True)
        >>> print(*data.notes, sep="\\n")
    """
    known = {field.name for field in fields(Options)}
    chosen = Options(**{name: value for name, value in options.items() if value is not None or name not in known})
    try:
        with torch.device("cpu"):  # whatever the default device is, readers share memory with NumPy
            data = _adjusted(_obtain(os.fspath(name_or_path), chosen), chosen)
    except OSError as error:
        raise DatasetError(f"{error.filename or name_or_path}: {error.strerror or error}.") from error
    return data.to(chosen.device)


def is_local(name: str, data_dir: PathLike | None = None) -> bool:
    """Whether the named graph can be loaded without a download."""
    graph = catalog.find(name)
    return graph is not None and downloads.find_local(graph, downloads.data_folder(data_dir)) is not None


def _obtain(name: str, options: Options) -> Dataset:
    path = Path(os.path.expanduser(name))
    if name.endswith("~") and (graph := catalog.find(name[:-1])):
        data = stand_in(graph, options.seed, options.device)
    elif name and path.exists():
        data, graph = read_path(path, options), None
        if (namesake := catalog.find(data.name)) and namesake.nodes == data.num_nodes:
            graph = namesake
    elif name == "generated":
        return generated(options.seed)
    elif graph := catalog.find(name):
        data = _read_named(graph, options)
    else:
        names = {catalog.spelling(known): known for known in (*catalog.NAMED_GRAPHS, "generated")}
        close = difflib.get_close_matches(catalog.spelling(name), names, n=1)
        hint = f"Did you mean {names[close[0]]!r}?" if close else f"The names are {', '.join(names.values())}."
        raise DatasetError(f"{name!r} is not a file, a folder or the name of a graph. {hint}")
    if graph:
        data.published_widths = (graph.features, graph.classes)
    return data


def _read_named(graph: catalog.NamedGraph, options: Options) -> Dataset:
    folder = downloads.data_folder(options.data_dir)
    path = downloads.find_local(graph, folder)
    if path is None and not options.download:
        raise DatasetError(
            f"{graph.name} is not in {folder}. Pass download=True (--download) to fetch it from "
            f"{graph.urls[0].split('/')[2]}, give the path of a copy, or use the stand-in '{graph.name}~'."
        )
    data = read_path(path or downloads.download(graph, folder, options.progress), options)
    if graph.undirected and options.undirected is None:
        add_reverses(data)
    data.name = graph.name
    if (data.num_nodes, data.num_edges) != (graph.nodes, graph.edges):
        data.notes.append(f"The published table counts {graph.nodes:,} nodes and {graph.edges:,} edges.")
    return data


def _adjusted(data: Dataset, options: Options) -> Dataset:
    """With the options applied that mean the same for every format."""
    if files := [(purpose, path) for purpose in ("features", "labels", "split") for path in options.files(purpose)]:
        from .nodes.files import attach

        attach(data := data.to("cpu"), files, options)
    if options.label is not None and options.encodings is None and data.label_names is None:
        raise DatasetError(
            f"{data.name} has no table of nodes with a column {options.label!r} for label=. Give one with features=."
        )
    if options.num_nodes not in (None, data.num_nodes):
        raise DatasetError(f"num_nodes is {options.num_nodes:,}, but {data.name} has {data.num_nodes:,}. Leave it out.")
    if options.bipartite and data.node_type is None:
        raise DatasetError(f"{data.name} is in a format whose nodes are of one kind. Leave out bipartite=True.")
    if options.declines("weight"):
        data.edge_weight = None
    if options.declines("relation"):
        data.edge_type = data.edge_type_names = None
    if options.reverse:
        data.edge_index = data.edge_index.flip(0)
    if options.undirected:
        add_reverses(data := data.to("cpu"))
    return data
