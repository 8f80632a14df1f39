"""An edge list, as text or Parquet, with the doubts that only the whole graph can raise."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..dataset import Dataset
from ..errors import DatasetError, show
from ..options import Options
from ..tables.table import Table
from . import node_kinds, triples
from .edge_rows import EdgeRows

MIN_EDGES_TO_DOUBT = 6  # in a smaller graph, an odd first row is more likely chance than a header


def read(path: Path, options: Options) -> Dataset:
    rows = EdgeRows(options)
    rows.add(path)
    data = rows.finish(path)
    if relation := triples.numeric_relation(data, rows):
        return read(path, replace(options, relation=relation))
    if options.header is None and rows.table.names is None and data.num_edges >= MIN_EDGES_TO_DOUBT:
        _doubt_first_row(data, rows.table, rows.first_line)
    node_kinds.settle_for_edges(data, rows)
    data.notes += _compare_with_comments(data, rows.table, options)
    return data


def _doubt_first_row(data: Dataset, table: Table, line: int) -> None:
    """Refuse a first row that the whole graph shows to be no edge, though it looks like one."""
    edges = data.edge_index.numpy()
    first = (edges[:, 0] if data.node_ids is None else data.node_ids[edges[:, 0]]).tolist()
    if isinstance(first[0], str):
        alone = (np.bincount(edges.ravel())[edges] == 1).all(0)
        doubt = "names that no other edge has" if alone[0] and alone.sum() == 1 else None
        if alone[0] and not doubt:
            data.notes.append(f"Line {line}, {show(first)}, was read as an edge. If it is a header, pass header=True.")
    else:
        counts = first[1] == data.num_edges - 1 and 0 <= first[0] - (last := _largest_id(data, edges[:, 1:])) <= 1
        doubt = "the numbers of nodes and edges" if counts and last != first[1] else None
    if doubt:
        raise DatasetError(
            f"{table.path}, line {line}: {show(' '.join(table.sample[0]))} could be a header, as it holds {doubt}. "
            "Pass header=True if it is one, or header=False if it is an edge."
        )


def _largest_id(data: Dataset, edges: np.ndarray) -> int:
    return int(edges.max() if data.node_ids is None else data.node_ids[edges.max()])


def _compare_with_comments(data: Dataset, table: Table, options: Options) -> list[str]:
    """Comments never change the graph, but what SNAP, KONECT and Gephi say about it is worth passing on."""
    text, notes = "\n".join([*table.comments, *table.sample[0]]), []
    if (stated := re.search(r"\bEdges: (\d{1,18})\b", text)) and int(stated[1]) != data.num_edges:
        notes.append(f"A comment states {int(stated[1]):,} edges, but there are {data.num_edges:,}. Is the file whole?")
    if options.undirected is None and re.search(r"^\W*(undirected|sym)\b", text, re.IGNORECASE | re.MULTILINE):
        notes.append("The file calls the graph undirected. Edges are as listed; undirected=True adds their reverses.")
    return notes
