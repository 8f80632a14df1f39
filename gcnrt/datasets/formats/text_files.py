"""Which form a text file has."""

import re
from dataclasses import replace
from pathlib import Path

from ..dataset import Dataset
from ..errors import DatasetError
from ..options import Options
from ..tables.delimited import Delimited
from ..tables.lines import encoding_of
from ..tables.parquet import is_parquet
from . import adjacency_lists, dense_matrix, edge_list, matrix_market, metis, triples
from .edge_columns import ROLES, konect_kind
from .matrix_frame import find_frame

_READERS = {"adjlist": adjacency_lists.read, "metis": metis.read, "matrix": dense_matrix.read}


def read(path: Path, options: Options) -> Dataset:
    options = replace(options, encoding=options.encoding or encoding_of(path))
    if matrix_market.has_banner(path, options):
        return matrix_market.read(path, options)
    if options.format in _READERS:
        return _READERS[options.format](Delimited(path, options), options)
    if _says_edges(options):
        return edge_list.read(path, options)
    if re.search(r"\.mtx\b", path.name, re.IGNORECASE) and not options.skip_rows:
        raise DatasetError(
            f"{path}, line 1: the %%MatrixMarket banner is missing, so sizes and symmetry are unknown. "
            "Add it, or pass format='edges' (and skip_rows= for a size line) to read the file as an edge list."
        )
    if konect_kind((text := Delimited(path, options)).table):
        return edge_list.read(path, options)
    if data := metis.read_if_one(text, options):
        return data
    if find_frame(text):
        return dense_matrix.read(text, options)
    if adjacency_lists.is_one(text):
        return adjacency_lists.read(text, options)
    try:
        return edge_list.read(path, options)
    except DatasetError as error:
        if "format=" in str(error) or text.table.names or not adjacency_lists.may_be_one(text):
            raise
        raise DatasetError(f"{error} If each row is a node and its neighbours, pass format='adjlist'.") from error


def read_splits(paths: dict[int, Path], options: Options) -> Dataset:
    """A folder's files for training (0), validation (1) and testing (2): triples, edges, or LightGCN's lists."""
    if not _says_edges(options) and not is_parquet(paths[0]):
        if options.format == "adjlist" or adjacency_lists.is_one(Delimited(paths[0], options)):
            data, counts = adjacency_lists.read_several([Delimited(path, options) for path in paths.values()], options)
            data.name = paths[0].parent.name
            triples.set_edge_split(data, list(paths), counts)
            return data
    return triples.read_splits(paths, options)


def _says_edges(options: Options) -> bool:
    columns = (what for what in ROLES if getattr(options, what) is not None and not options.declines(what))
    return options.format == "edges" or any(columns)
