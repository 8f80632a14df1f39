"""A table with a row per node: its id, features, label and split, or some of them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .errors import DatasetError
from .options import Options, PathLike
from .tables import open_table
from .tables.ids import holds_number_ids, number_words, words
from .tables.lines import NO_SEPARATOR
from .tables.numbers import RealNumbers, whole_numbers
from .tables.table import Batch, Cells, Table
from .tables.vocabulary import MISSING, is_number, plain, role

_CELLS_AT_ONCE = 1 << 22  # an Arrow array of strings holds under 2 GiB
_DISTINCT_SHARE = 0.7  # under 1, so that a repeated id is reported and not taken for a feature
_SPLIT_CODES = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "dev": 1, "test": 2, "testing": 2}


@dataclass
class NodeRows:
    """What a file says about nodes, in its own order. Without `ids`, rows go by position."""

    ids: np.ndarray | None = None
    features: np.ndarray | None = None
    labels: np.ndarray | None = None  # numbers with NaN, or words with "", where there is none
    split: np.ndarray | None = None  # 0 train, 1 validation, 2 test, -1 none
    feature_names: list[str] | None = None
    label_names: list[str] | None = None


def read_node_table(path: Path, purpose: str, node_ids: np.ndarray, options: Options, notes: list[str]) -> NodeRows:
    """Read the file given for `purpose` ("features", "labels" or "split") of the graph with these `node_ids`."""
    table = open_table(path, options.for_further_files())
    if not table.sample:
        raise DatasetError(f"{path} has no rows of data. Did the export finish?")
    if purpose == "labels" and node_ids.dtype != object and not any(map(table.is_numeric, range(table.width))):
        # With no column of ids, a blank or a comma is part of a label such as "Neural Networks".
        if not any(role(name) == "split" for name in table.names or ()):
            table = open_table(path, replace(options.for_further_files(), separator=NO_SEPARATOR))
    batch, rows = table.whole(), NodeRows()
    free = [column for column in range(table.width) if table.names or table.sampled(column)]
    if (key := _id_column(table, batch, purpose, node_ids)) is not None:
        free = [column for column in free if column != key]
        rows.ids = _read_ids(batch.cells(key), node_ids)
        table.notes.append(f"Rows of {path.name} were matched to nodes by {table.describe(key)}.")

    columns = _assign(table, free, purpose)
    numbers = RealNumbers(options.decimal, table.notes)
    if chosen := columns["features"]:
        pieces = (piece.cells(*chosen) for piece in batch.pieces(max(1, _CELLS_AT_ONCE // len(chosen))))
        read = numbers.read_wide if options.recentre else numbers.read
        rows.features = np.concatenate([read(part, "a feature", False).reshape(len(chosen), -1).T for part in pieces])
        rows.feature_names = table.names and [table.names[column] for column in chosen]
    if chosen := columns["labels"]:
        if len(chosen) > 1 and _is_same_file(path, options.features):
            chosen = columns["labels"] = chosen[-1:]
            table.notes.append(
                f"{path.name} has the features too, so the label is its last, {table.describe(*chosen)}."
            )
        rows.labels = _read_labels(table, batch, chosen, numbers)
        rows.label_names = table.names and [table.names[column] for column in chosen]
    if chosen := columns["split"]:
        rows.split = _read_split(batch.cells(chosen[0]))
    if not any(columns.values()) or (purpose != "features" and not columns[purpose]):
        raise DatasetError(f"{path} has no column of {purpose}.")
    if unused := [table.describe(c) for c in free if all(c not in chosen for chosen in columns.values())]:
        table.notes.append(f"Not used in {path.name}: {', '.join(unused[:10])}.")
    notes += table.notes
    return rows


def _is_same_file(path: Path, other: PathLike | None) -> bool:
    return other is not None and path.samefile(Path(other).expanduser())


def _id_column(table: Table, batch: Batch, purpose: str, node_ids: np.ndarray) -> int | None:
    if table.width == 1:
        return None
    named = [column for column, name in enumerate(table.names or []) if role(name) == "id"]
    is_words = node_ids.dtype == object
    if fitting := [column for column in named if is_words or table.is_numeric(column)]:
        # Of an "id" and a "name", the one that the edges use.
        known = set(map(str, node_ids.tolist())) if len(fitting) > 1 else set()
        return max(
            fitting, key=lambda c: (len(known.intersection(table.sampled(c))), bool(table.names and table.names[c]))
        )
    if table.names and role(table.names[0]) in ("label", "split"):
        return None
    if not table.is_numeric(0) or (table.width == 2 and purpose == "split"):
        return 0
    if not is_words and not holds_number_ids(table, [0]):
        return None
    # No name says so: the first column holds ids if its values are nearly all distinct, and mostly nodes.
    try:
        ids = _id_values(batch.cells(0), node_ids)
    except DatasetError:
        return None
    distinct = set(ids.tolist())
    shared = len(distinct.intersection(node_ids.tolist()))
    is_distinct = len(distinct) >= (1 if table.names else _DISTINCT_SHARE) * len(ids)
    return 0 if is_distinct and 2 * shared >= min(len(ids), len(node_ids)) else None


def _id_values(cells: Cells, node_ids: np.ndarray) -> np.ndarray:
    if node_ids.dtype != object:
        return whole_numbers(cells, "the node's id", "The edges use numbers, so this file must too.")
    numbers, distinct = number_words([words(cells, "the node's id")])
    return distinct[numbers]


def _read_ids(cells: Cells, node_ids: np.ndarray) -> np.ndarray:
    ids = _id_values(cells, node_ids)
    repeated = np.ones(len(ids), bool)
    repeated[np.unique(ids, return_index=True)[1]] = False
    cells.refuse(repeated, "the node {} has a row already. Keep one, or add a header if these are not ids.")
    if str(ids[-1]).lower() in ("total", "sum", "mean", "average") and ids[-1] not in node_ids:
        cells.refuse(ids == ids[-1], "{} is no node of the graph, and looks like a summary of the others. Remove it.")
    return ids


def _assign(table: Table, free: list[int], purpose: str) -> dict[str, list[int]]:
    """Which of the `free` columns are features, labels and the split."""
    names = table.names or [""] * table.width

    def is_split(column: int) -> bool:
        values = [value.lower() for value in table.sampled(column)]
        return 2 * sum(value in _SPLIT_CODES for value in values) > len(values) or plain(names[column]) == "split"

    split = [column for column in free if is_split(column)][:1] or (free[-1:] if purpose == "split" else [])
    free = [c for c in free if c not in split and not (names[c] and role(names[c]) == "id")]
    labels = [c for c in free if role(names[c]) == "label" or plain(names[c]) == "target"]
    # Beside "x", a column "y" is a coordinate.
    labels = [c for c in labels if plain(names[c]) != "y" or "x" not in map(plain, names)][:1]
    text = [column for column in free if table.sampled(column) and not table.is_numeric(column)]
    if purpose == "labels":
        return {"features": [], "labels": labels or text[-1:] or free, "split": split}
    if purpose == "split":
        return {"features": [], "labels": [], "split": split}
    if not table.names and text == free[-1:]:
        labels = text
    return {"features": [c for c in free if c not in labels + text], "labels": labels, "split": split}


def _read_labels(table: Table, batch: Batch, columns: list[int], numbers: RealNumbers) -> np.ndarray:
    cells = batch.cells(*columns)
    present = [value for value in table.sampled(columns[0]) if value.lower() not in MISSING]
    if len(columns) > 1 or 2 * sum(map(is_number, present)) > len(present):
        return numbers.read_wide(cells, "the label", allow_missing=True).reshape(len(columns), -1).T
    codes, distinct = number_words([cells.values.cast(pa.string()).fill_null("")])
    # "none" is a likely name for a class.
    return np.array(["" if w.lower() in MISSING and w.lower() != "none" else w for w in distinct], object)[codes]


def _read_split(cells: Cells) -> np.ndarray:
    known = _SPLIT_CODES | dict.fromkeys(MISSING, -1)
    position = pc.index_in(pc.utf8_lower(cells.values.cast(pa.string()).fill_null("")), pa.array(list(known)))
    cells.refuse(position.is_null(), "the split is {}, but must be train, val, test or empty.")
    return np.array(list(known.values()))[np.asarray(position)]
