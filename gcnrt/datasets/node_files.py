"""Features, labels and a split from further files, lined up with the graph's nodes."""

import re
from pathlib import Path

import numpy as np
import torch

from . import arrays
from .dataset import MASKS, Dataset
from .errors import DatasetError, show
from .formats.numpy_files import NPY_MAGIC, ZIP_MAGIC, read_npy, read_npz, sparse_matrix
from .node_table import NodeRows, read_node_table
from .options import Options
from .tables.ids import note_lookalikes
from .tables.vocabulary import plain

_SAYS_NOTHING = re.compile(r"(\w|col|column|unnamed)?\d*")  # names that programs give, such as 0, x and V2


def attach(data: Dataset, files: dict[str, Path], options: Options) -> None:
    """Add the `files`, keyed "features", "labels" or "split", to `data`."""
    tables = [(path, _read(path, purpose, data, options)) for purpose, path in files.items()]
    # Any of the files may bring nodes that no edge has, so all nodes are settled before any row is placed.
    for path, rows in tables:
        _add_isolated_nodes(data, _rows_ids(data, rows, path, options), path)
    for path, rows in tables:
        ids = _ids(data)
        order = np.argsort(ids, kind="stable")
        nodes = np.arange(len(ids)) if rows.ids is None else order[np.searchsorted(ids[order], rows.ids)]
        _place(data, rows, nodes, path, options)
    _leave_out_of_features(data, [name for _, rows in tables for name in rows.label_names or ()])
    if data.y is not None and data.num_classes is not None:
        for name in MASKS:
            if (mask := getattr(data, name)) is not None and (unlabelled := int((mask & (data.y < 0)).sum())):
                setattr(data, name, mask & (data.y >= 0))
                data.notes.append(f"{unlabelled:,} nodes without a label were taken out of {name}.")


def _leave_out_of_features(data: Dataset, label_names: list[str]) -> None:
    """A column with the label's name is the label, even where the two files disagree on some rows."""
    labels = {name for name in map(plain, label_names) if not _SAYS_NOTHING.fullmatch(name)}
    names = data.feature_names or []
    if data.x is not None and (left_out := [show(name) for name in names if plain(name) in labels]):
        kept = [column for column, name in enumerate(names) if plain(name) not in labels]
        data.x, data.feature_names = (data.x[:, kept], [names[column] for column in kept]) if kept else (None, None)
        data.notes.append(f"Left out of the features, for having the label's name: {', '.join(left_out[:10])}.")


def _ids(data: Dataset) -> np.ndarray:
    return np.arange(data.num_nodes) if data.node_ids is None else data.node_ids


def _read(path: Path, purpose: str, data: Dataset, options: Options) -> NodeRows:
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith(NPY_MAGIC):
        array = read_npy(path)
    elif start.startswith(ZIP_MAGIC):
        stored = read_npz(path, data.notes)
        if "format" not in stored and len(stored) != 1:
            raise DatasetError(f"{path} must hold one array or a sparse matrix, but has {show(', '.join(stored))}.")
        array = arrays.dense(sparse_matrix(stored, path), path) if "format" in stored else stored.popitem()[1]
    else:
        return read_node_table(path, purpose, _ids(data), options, data.notes)
    if array.ndim not in (1, 2) or not array.size:
        raise DatasetError(f"{path} must have a row for each node, but the shape is {list(array.shape)}.")
    if purpose == "split":
        return NodeRows(split=arrays.indices(array.ravel(), 3, "the split (0 train, 1 val, 2 test)", path))
    if purpose == "labels":
        return NodeRows(labels=array.astype(object).ravel() if array.dtype.kind == "U" else array)
    return NodeRows(features=array.reshape(len(array), -1))


def _rows_ids(data: Dataset, rows: NodeRows, path: Path, options: Options) -> np.ndarray:
    """The id of each row, which is also stored in `rows` if the file has none of its own."""
    ids = _ids(data)
    if rows.ids is not None:
        if len(set(ids.tolist())) < len(ids):
            raise DatasetError(f"{path}: rows and columns of the matrix share ids. Give a row per node, without ids.")
        if set(rows.ids.tolist()).isdisjoint(ids.tolist()):
            raise DatasetError(
                f"{path}: none of its ids, such as {show(rows.ids[0])}, is a node, such as {show(ids[0])}."
            )
        return rows.ids
    count = next(len(values) for values in (rows.features, rows.labels, rows.split) if values is not None)
    if ids.dtype == object:
        raise DatasetError(f"{path} has no column of ids, but the nodes are words, which have no order. Add one.")
    if count == len(ids):
        data.notes.append(f"Rows of {path.name} were matched to nodes by position, in the order of their ids.")
        rows.ids = ids if data.node_type is None else None  # nodes of two types may share an id
        return ids
    starts = [first for first in (0, 1) if ids.min() >= first and ids.max() < first + count]
    starts = [first for first in starts if options.first_id in (None, first)]
    if len(starts) != 1 or options.num_nodes is not None:
        way_out = "Pass first_id=0 or first_id=1." if len(starts) == 2 else "Give a row for each, or a column of ids."
        raise DatasetError(
            f"{path} has {count:,} rows, but the graph has {len(ids):,} nodes, with ids from {ids.min()} to "
            f"{ids.max()}. {way_out}"
        )
    data.notes.append(f"Rows of {path.name} were matched to nodes by position, the first being node {starts[0]}.")
    rows.ids = np.arange(starts[0], starts[0] + count)
    return rows.ids


def _add_isolated_nodes(data: Dataset, listed: np.ndarray, path: Path) -> None:
    old = _ids(data)
    if listed is old or not (added := len(set(listed.tolist()).difference(old.tolist()))):
        return
    if any(part is not None for part in (data.x, data.y, data.node_type, data.graph_ptr, data.train_mask)):
        raise DatasetError(f"{path} has rows for {added:,} nodes that the graph lacks. Do the files belong together?")
    ids = np.union1d(old, listed)
    data.edge_index = torch.from_numpy(np.searchsorted(ids, old))[data.edge_index]
    data.num_nodes = len(ids)
    data.node_ids = None if np.array_equal(ids, np.arange(len(ids))) else ids
    data.notes.append(f"{added:,} nodes of {path.name} are in no edge, and were added as isolated nodes.")


def _place(data: Dataset, rows: NodeRows, nodes: np.ndarray, path: Path, options: Options) -> None:
    def spread(values: np.ndarray, missing: object) -> np.ndarray:
        result = np.full((data.num_nodes, *values.shape[1:]), missing, values.dtype)
        result[nodes] = arrays.with_rows(values, len(nodes), "the file", path)
        return result

    if rows.features is not None:
        if len(nodes) < data.num_nodes:
            lacking = np.delete(_ids(data), nodes)
            raise DatasetError(
                f"{path} has no row for {len(lacking):,} of the nodes, such as {show(lacking[0])}. "
                "Every node needs features: add rows, of zeros if nothing is known."
            )
        features = arrays.features(rows.features, "the features", path, options, data.notes)
        data.x, data.feature_names = torch.from_numpy(spread(features.numpy(), 0)), rows.feature_names
    if rows.labels is not None:
        is_words = rows.labels.dtype == object
        _set_labels(data, spread(rows.labels, "") if is_words else spread(rows.labels.astype(float), np.nan), path)
    if rows.split is not None:
        split = spread(rows.split, -1)
        for code, name in enumerate(MASKS):
            setattr(data, name, torch.from_numpy(split == code) if code in split else None)
    if data.y is not None and any((m := getattr(data, name)) is not None and len(m) != len(data.y) for name in MASKS):
        raise DatasetError(f"{path} is about nodes, but the collection's labels and split are about its graphs.")


def _set_labels(data: Dataset, labels: np.ndarray, path: Path) -> None:
    """Classes are numbered from 0, and -1 means no label. Fractions, or several columns, are targets instead."""
    data.class_names = None
    if labels.dtype == object:
        known = labels != ""
    elif (y := arrays.labels(labels, path)).is_floating_point():
        data.y = y
        data.notes.append(f"The labels of {path.name} are real-valued targets, not classes.")
        return
    else:
        known, labels = ~np.isnan(labels.ravel()), y.numpy()
        if set(labels[known].tolist()) != {-1, 1}:  # as a pair they are two classes
            known &= labels != -1
    classes, numbers = np.unique(labels[known], return_inverse=True)
    if not len(classes):
        raise DatasetError(f"{path} gives no node a label.")
    data.y = torch.full((data.num_nodes,), -1)
    data.y[torch.from_numpy(known)] = torch.from_numpy(numbers)
    if not np.array_equal(classes, np.arange(len(classes))):
        data.class_names = [str(name) for name in classes]
        data.notes.append(f"The {len(classes):,} classes of {path.name} were numbered from 0; class_names has them.")
        data.notes += note_lookalikes(np.array(data.class_names, object), "classes")
    if unlabelled := int((~known).sum()):
        data.notes.append(f"{unlabelled:,} nodes have no label, and are -1 in y.")
