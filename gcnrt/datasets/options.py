"""The keyword arguments of `load`."""

import codecs
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch

from .encodings import Encoding
from .errors import DatasetError, show
from .limits import check_count

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to read a data set. None means "work it out from the file".

    Attributes:
        features: A file of node features: a table, ``.npy``, or a SciPy ``.npz``. Or a list of tables.
        labels: A file of node labels.
        split: A file that says "train", "val" or "test" for each node.
        label: The column of a table of nodes that holds the labels, by name or by number from 1.
        ignore: Columns of tables of features that are not to be read, each by name or by number from 1.
        label_type: "classes" or "numbers", which whole numbers may both be.
        encodings: Those of another data set, whose features the tables are to give. Their labels are not read.
        columns: Those of another data set. Where a table has these names, they win over ``source``, ``id`` and so on.
        id: The column of a table of nodes that holds the ids that the edges use.
        format: What a text file holds: "edges", "adjlist" (adjacency lists), "metis" or "matrix".
        bipartite: Whether sources and targets are two kinds of node, each with ids of its own.
        undirected: Whether to add the missing reverse of each edge. By default only where the format says so.
        reverse: Swap sources and targets.
        num_nodes: Keep an edge list's ids as they are, in a graph of this many nodes.
        first_id: 0 or 1, where an edge list's ids start. Given this, gaps are kept as isolated nodes.
        ids: "numbers" or "words". As words, ``7``, ``07`` and ``7.0`` are three nodes.
        source: The column of sources, by name or by number from 1; likewise ``target``.
        weight: The column of edge weights, or "none"; likewise ``relation``, the column of edge types.
        separator: What stands between values. "space" is any run of blanks, and "tab" a tab.
        header: Whether the first row holds column names.
        skip_rows: How many lines at the top of the file to pass over.
        comments: The characters that start a comment line; "" for none.
        decimal: "." or ",".
        encoding: A Python codec name, such as "shift_jis".
        recentre: Subtract its median from a feature that lies so far from 0 that float32 would blur its values.
        download: Allow a named graph to be fetched.
        data_dir: Where named graphs are kept. By default ``$GCNRT_DATA_DIR``, else ``~/.cache/gcnrt/datasets``.
        seed: Of a stand-in, or of the graph "generated".
        device: Where the tensors go. A stand-in is made there.
        progress: Whether long reads show a bar on standard error. By default they do on a terminal.
    """

    features: PathLike | Sequence[PathLike] | None = None
    labels: PathLike | None = None
    split: PathLike | None = None
    label: str | int | None = None
    ignore: Sequence[str | int] = ()
    label_type: str | None = None
    encodings: list[Encoding] | None = None
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    id: str | int | None = None
    format: str | None = None
    bipartite: bool | None = None
    undirected: bool | None = None
    reverse: bool = False
    num_nodes: int | None = None
    first_id: int | None = None
    ids: str | None = None
    source: str | int | None = None
    target: str | int | None = None
    weight: str | int | None = None
    relation: str | int | None = None
    separator: str | None = None
    header: bool | None = None
    skip_rows: int = 0
    comments: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    recentre: bool = False
    download: bool = False
    data_dir: PathLike | None = None
    seed: int = 0
    device: torch.device | str = "cpu"
    progress: bool | None = None

    def __post_init__(self) -> None:
        choices = {"ids": ("numbers", "words"), "decimal": (".", ","), "first_id": (0, 1), "header": (True, False)}
        if isinstance(self.ignore, str | int):
            object.__setattr__(self, "ignore", [self.ignore])
        choices["label_type"] = ("classes", "numbers")
        for name, (one, other) in choices.items():
            if (value := getattr(self, name)) not in (None, one, other):
                raise DatasetError(f"{name}={value!r} is not known. Use {one!r} or {other!r}.")
        if self.format not in (None, "edges", "adjlist", "metis", "matrix"):
            raise DatasetError(f"format={self.format!r} is not known. Use 'edges', 'adjlist', 'metis' or 'matrix'.")
        if self.num_nodes is not None:
            check_count(self.num_nodes, "nodes", "num_nodes")
        if self.skip_rows < 0:
            raise DatasetError(f"skip_rows is {self.skip_rows}, but must be 0 or more.")
        if self.separator is not None and (not self.separator or set(self.separator) & set('"\r\n')):
            raise DatasetError(f"separator={self.separator!r} cannot stand between values. Try ',', 'tab' or 'space'.")
        if self.encoding is not None:
            try:
                "a".encode(codecs.lookup(self.encoding).name)  # also refuses codecs that are not for text
            except LookupError:
                raise DatasetError(f"encoding={show(self.encoding)} is not known. Try 'utf-8' or 'cp1252'.") from None

    def files(self, purpose: str) -> list[Path]:
        """Those given as "features", "labels" or "split"."""
        given = getattr(self, purpose) or []
        return [Path(path).expanduser() for path in ([given] if isinstance(given, str | os.PathLike) else given)]

    def declines(self, column: str) -> bool:
        """Whether "weight" or "relation" was set to "none"."""
        return isinstance(value := getattr(self, column), str) and value.lower() == "none"

    def for_further_files(self) -> "Options":
        """What carries over from the edge list to other files: how text is spelled, but not how it is laid out."""
        return Options(decimal=self.decimal, encoding=self.encoding, comments=self.comments, progress=self.progress)
