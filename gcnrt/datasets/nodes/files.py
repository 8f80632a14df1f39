"""Features, labels and a split from further files, lined up with the graph's nodes."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from .. import arrays
from ..column_names import plain
from ..dataset import MASKS, Dataset
from ..encodings import spans
from ..errors import DatasetError, show
from ..formats.numpy_files import NPY_MAGIC, ZIP_MAGIC, read_npy, read_npz, sparse_matrix
from ..options import Options
from ..tables.table import Table
from . import columns, kinds
from .features import Placed, encode
from .labels import set_labels
from .placing import place
from .table import NodeRows, open_node_table, read_node_table

_SAYS_NOTHING = re.compile(r"(\w|col|column|unnamed)?\d*")  # names that programs give, such as 0, x and V2


def attach(data: Dataset, files: list[tuple[str, Path]], options: Options) -> None:
    """Add the `files` to `data`. Each has a purpose: "features", "labels" or "split", in this order."""
    opened = [(purpose, _open(path, purpose, data, options)) for purpose, path in files]
    tables = [(purpose, each) for purpose, each in opened if isinstance(each, Table)]
    holder = _holder_of_label(data, tables, options)
    _check_names(tables, options)
    read = [
        read_node_table(each, purpose, data, options, holder is not None and each.path.samefile(holder.path))
        if isinstance(each, Table)
        else each
        for purpose, each in opened
    ]
    data.notes += dict.fromkeys(note for _, table in tables for note in table.notes)
    placed = list(zip(read, place(data, read, options), strict=True))
    _set_features(data, [(rows, nodes) for rows, nodes in placed if rows.columns or rows.features is not None], options)
    if labelled := [(rows, nodes) for rows, nodes in placed if rows.labels is not None]:
        _set_labels(data, labelled, options)
    for rows, nodes in placed:
        if rows.split is not None:
            split = _spread(data, rows.split, nodes, -1)
            for code, name in enumerate(MASKS):
                setattr(data, name, torch.from_numpy(split == code) if code in split else None)
    _leave_label_out_of_features(data)
    _check_masks(data, files[-1][1])


def _open(path: Path, purpose: str, data: Dataset, options: Options) -> Table | NodeRows:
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
        return open_node_table(path, purpose, data, options)
    if array.ndim not in (1, 2) or not array.size:
        raise DatasetError(f"{path} must have a row for each node, but the shape is {list(array.shape)}.")
    if purpose == "split":
        split = arrays.indices(array.ravel(), 3, "the split (0 train, 1 val, 2 test)", path)
        return NodeRows(path, len(split), split=split)
    if purpose == "labels":
        labels = array.astype(object).ravel() if array.dtype.kind == "U" else array
        return NodeRows(path, len(labels), labels=labels)
    return NodeRows(path, len(array), features=array.reshape(len(array), -1))


def _check_names(tables: list[tuple[str, Table]], options: Options) -> None:
    """Each of these columns must be in some table. With `encodings` they are hints from an earlier one."""
    features = [table for purpose, table in tables if purpose == "features"]
    named = [
        ("id", options.id, [table for _, table in tables]),
        *(("ignore", each, features) for each in options.ignore),
    ]
    for option, name, searched in named if options.encodings is None else ():
        if name is not None and searched and all(columns.find(table, name) is None for table in searched):
            raise columns.no_such_column(searched[0], option, name)


def _holder_of_label(data: Dataset, tables: list[tuple[str, Table]], options: Options) -> Table | None:
    """The table that the option `label` is about: that of labels if it has the column, or else one of features."""
    searched = [table for wanted in ("labels", "features") for purpose, table in tables if purpose == wanted]
    if options.label is None or options.encodings is not None or not searched:
        return None
    if str(options.label).isdecimal() and [purpose for purpose, _ in tables][:2] == ["features"] * 2:
        if all(purpose != "labels" for purpose, _ in tables):
            raise DatasetError(f"label={options.label} may be a column of any table. Give its table as labels= too.")
    holder = next((table for table in searched if columns.find(table, options.label) is not None), None)
    # A folder's own files come first, and then those of the options. Either may have it.
    is_to_come = {*options.files("features"), *options.files("labels")}.difference(each.path for each in searched)
    if holder is None and data.label_names is None and not is_to_come:
        raise columns.no_such_column(searched[0], "label", options.label)
    return holder


def _set_features(data: Dataset, files: list[tuple[NodeRows, np.ndarray]], options: Options) -> None:
    if not files:
        return
    path, array = files[0][0].path, files[0][0].features
    if len(files) > 1 and any(rows.features is not None for rows, _ in files):
        raise DatasetError(f"{path} and {files[1][0].path} are both features, but only tables are joined. Give one.")
    if array is not None:
        x, data.feature_centres = arrays.features(array, "the features", path, options, data.notes)
        data.x, data.encodings = torch.from_numpy(_spread(data, x.numpy(), files[0][1], 0)), None
    else:
        found = [Placed(column, rows.path, nodes, rows.node_type) for rows, nodes in files for column in rows.columns]
        array, encodings = encode(found, data.num_nodes, options.encodings, data.notes)
        if not array.size:
            return
        data.x, data.feature_centres = arrays.features(array, "the features", path, options, data.notes)
        data.encodings = encodings
    data.feature_names = _feature_names(data)
    for rows, nodes in files:
        if len(nodes) < len(ids := kinds.ids_of(data, rows.node_type)):
            lacking = np.delete(ids, nodes - kinds.nodes_of(data, rows.node_type).start)
            lack = f"no row for {len(lacking):,} of the {kinds.name(data, rows.node_type)}, such as {show(lacking[0])}"
            if len(lacking) >= len(nodes):  # more likely other ids, or a file cut short
                raise DatasetError(f"{rows.path} has {lack}. Add a row for each, with empty cells if nothing is known.")
            data.notes.append(f"{rows.path.name} has {lack}. They count as having empty cells.")


def _feature_names(data: Dataset) -> list[str] | None:
    if not data.encodings or not any(each.name for each in data.encodings):
        return None
    return [name for each in data.encodings for name in each.feature_names]


def _spread(data: Dataset, values: np.ndarray, nodes: np.ndarray, missing: object) -> np.ndarray:
    result = np.full((data.num_nodes, *values.shape[1:]), missing, values.dtype)
    result[nodes] = values
    return result


def _set_labels(data: Dataset, files: list[tuple[NodeRows, np.ndarray]], options: Options) -> None:
    """From the last file that has any."""
    rows, nodes = files[-1]
    assert rows.labels is not None
    for other, _ in files[:-1]:
        if not other.path.samefile(rows.path):
            data.notes.append(f"The labels of {other.path.name} are not used, since {rows.path.name} has others.")
    data.label_names = rows.label_names
    labels, missing = (rows.labels, "") if rows.labels.dtype == object else (rows.labels.astype(float), np.nan)
    set_labels(data, _spread(data, labels, nodes, missing), rows.path, options)


def _leave_label_out_of_features(data: Dataset) -> None:
    """A column with the label's name is the label, even where the two files disagree on some rows."""
    labels = {name for name in map(plain, data.label_names or ()) if not _SAYS_NOTHING.fullmatch(name)}
    encodings = data.encodings or []
    left_out = {at: span for at, span in enumerate(spans(encodings)) if span and plain(encodings[at].name) in labels}
    if data.x is None or not left_out:
        return
    kept = np.delete(np.arange(data.x.shape[1]), [column for span in left_out.values() for column in span]).tolist()
    for at in left_out:
        encodings[at] = replace(encodings[at], kind="unused", is_optional=True)
    data.x, data.feature_names = (data.x[:, kept], _feature_names(data)) if len(kept) else (None, None)
    data.feature_centres = data.feature_centres and [data.feature_centres[column] for column in kept]
    names = ", ".join(show(encodings[at].name) for at in list(left_out)[:10])
    data.notes.append(f"Left out of the features, for having the label's name: {names}.")


def _check_masks(data: Dataset, path: Path) -> None:
    for name in MASKS:
        if data.y is None or (mask := getattr(data, name)) is None:
            continue
        if len(mask) != len(data.y):
            raise DatasetError(f"{path} is about nodes, but the collection's labels and split are about its graphs.")
        if data.num_classes is not None and (unlabelled := int((mask & (data.y < 0)).sum())):
            setattr(data, name, mask & (data.y >= 0))
            data.notes.append(f"{unlabelled:,} nodes without a label were taken out of {name}.")
