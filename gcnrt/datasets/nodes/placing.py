"""The node that each row of a file is about."""

import numpy as np
import torch

from ..dataset import Dataset
from ..errors import DatasetError, show
from ..options import Options
from . import kinds
from .table import NodeRows


def place(data: Dataset, files: list[NodeRows], options: Options) -> list[np.ndarray]:
    """For each file, the node of each row. Any file may bring nodes that no edge has, so those are added first."""
    for rows in files:
        if rows.ids is None:
            _number_by_position(data, rows, options)
        elif set(rows.ids.tolist()).isdisjoint((ids := kinds.ids_of(data, rows.node_type)).tolist()):
            raise DatasetError(
                f"{rows.path}: none of its ids, such as {show(rows.ids[0])}, is a node, such as {show(ids[0])}. "
                "If another column has the ids that the edges use, pass id=."
            )
        _add_isolated_nodes(data, rows)
    return [_nodes(data, rows) for rows in files]


def _nodes(data: Dataset, rows: NodeRows) -> np.ndarray:
    ids, first = kinds.ids_of(data, rows.node_type), kinds.nodes_of(data, rows.node_type).start
    if rows.ids is None:
        if rows.count != len(ids):
            raise DatasetError(f"{rows.path} has {rows.count:,} rows, but the graph has {len(ids):,} nodes. Add ids.")
        return first + np.arange(len(ids))
    order = np.argsort(ids, kind="stable")
    return first + order[np.searchsorted(ids[order], rows.ids)]


def _number_by_position(data: Dataset, rows: NodeRows, options: Options) -> None:
    path, count = rows.path, rows.count
    rows.node_type = kinds.counted_by(count, data)
    ids, named = kinds.ids_of(data, rows.node_type), kinds.name(data, rows.node_type)
    if ids.dtype == object:
        raise DatasetError(f"{path} has no column of ids, but the nodes are words, which have no order. Add one.")
    if count == len(ids):
        data.notes.append(f"Rows of {path.name} were matched to {named} by position, in the order of their ids.")
        rows.ids = ids if data.node_type is None or rows.node_type is not None else None  # two types may share an id
        return
    starts = [first for first in (0, 1) if ids.min() >= first and ids.max() < first + count]
    starts = [first for first in starts if options.first_id in (None, first)]
    if len(starts) != 1 or options.num_nodes is not None or data.has_two_kinds:
        way_out = "Pass first_id=0 or first_id=1." if len(starts) == 2 else "Give a row for each, or a column of ids."
        raise DatasetError(
            f"{path} has {count:,} rows, but the graph has {len(ids):,} nodes, with ids from {ids.min()} to "
            f"{ids.max()}. {way_out}"
        )
    data.notes.append(f"Rows of {path.name} were matched to nodes by position, the first being node {starts[0]}.")
    rows.ids = np.arange(starts[0], starts[0] + count)


def _add_isolated_nodes(data: Dataset, rows: NodeRows) -> None:
    old, span = kinds.ids_of(data, rows.node_type), kinds.nodes_of(data, rows.node_type)
    if rows.ids is None or not (added := set(rows.ids.tolist()).difference(old.tolist())):
        return
    has_unknown_type = data.node_type is not None and rows.node_type is None
    if has_unknown_type or any(part is not None for part in (data.x, data.y, data.graph_ptr, data.train_mask)):
        raise DatasetError(
            f"{rows.path} has rows for {len(added):,} nodes that the graph lacks, such as {show(min(added))}. "
            "Do the files belong together?"
        )
    own, everyone = np.union1d(old, rows.ids), kinds.ids_of(data)
    numbers = np.arange(data.num_nodes)
    numbers[span] = span.start + np.searchsorted(own, old)
    numbers[span.stop :] += len(added)
    ids = np.concatenate([everyone[: span.start], own, everyone[span.stop :]])
    data.edge_index, data.num_nodes = torch.from_numpy(numbers)[data.edge_index], len(ids)
    if data.node_type is not None:
        data.node_type = torch.cat([data.node_type, torch.full((len(added),), rows.node_type or 0)]).sort().values
    data.node_ids = None if data.node_type is None and np.array_equal(ids, np.arange(len(ids))) else ids
    data.notes.append(f"{len(added):,} nodes of {rows.path.name} are in no edge, and were added as isolated nodes.")
