"""A matrix's entries as a graph."""

from pathlib import Path

import numpy as np
import torch

from .. import arrays
from ..dataset import Dataset
from ..edits import separate_ends
from ..limits import check_count, check_memory
from ..options import Options

DIRECTION = "Entry (i, j) is an edge from i to j; reverse=True turns them round."


def from_entries(
    path: Path,
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray | None,
    shape: tuple[int, int],
    first_id: int = 0,
) -> Dataset:
    """An edge from each entry's row to its column. Indices are from 0 and checked; `first_id` is the file's."""
    height, width = shape
    num_nodes = check_count(height if height == width else height + width, "nodes", path)
    if first_id or height != width:
        check_memory(16 * num_nodes, f"the ids of {num_nodes:,} nodes", path)
    data = Dataset(path.name, arrays.tensor(np.stack([rows, columns]), np.int64), num_nodes)
    data.notes.append(DIRECTION)
    if values is not None and (values != 1).any():
        data.edge_weight = arrays.finite(values, "the weights", path)
    if height != width:
        data.edge_index[1] += height
        data.node_type = (torch.arange(num_nodes) >= height).long()
        data.node_ids = np.concatenate([np.arange(height), np.arange(width)]) + first_id
        data.notes.append(f"The matrix is {height:,} x {width:,}, so rows are nodes of type 0, and columns of type 1.")
    elif first_id:
        data.node_ids = np.arange(first_id, first_id + num_nodes)
    return data


def as_two_kinds(data: Dataset, options: Options) -> Dataset:
    """A square matrix's graph, with rows and columns as two kinds of node if the options say so."""
    if options.bipartite and data.node_type is None:
        separate_ends(data, np.ones((2, data.num_nodes), bool))
    return data
