"""A table with a row per node: its id, features, label and split, or some of them."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..column_names import role
from ..dataset import Dataset
from ..errors import DatasetError
from ..options import Options
from ..tables import open_table
from ..tables.lines import NO_SEPARATOR
from ..tables.table import MISSING, Cells, Table
from . import columns, kinds
from .values import Column, columns_of, read_labels


@dataclass
class NodeRows:
    """What a file says about nodes, in its own order. Without `ids`, rows go by position."""

    path: Path
    count: int
    ids: np.ndarray | None = None
    node_type: int | None = None  # if they are all of one of two kinds
    features: np.ndarray | None = None  # of an array
    columns: list[Column] = field(default_factory=list)  # of a table of features, all but the ids
    labels: np.ndarray | None = None  # numbers with NaN, or words with "", where there is none
    label_names: list[str] | None = None
    split: np.ndarray | None = None  # 0 train, 1 validation, 2 test, -1 none


def open_node_table(path: Path, purpose: str, data: Dataset, options: Options) -> Table:
    """`purpose` is "features", "labels" or "split"."""
    layout = options.for_further_files()
    table = open_table(path, layout)
    expected = [options.label, options.id, "id", *options.columns.get("id", ())]
    expected += [each.name for each in options.encodings or ()]
    names = {name for name in [*expected, *(data.node_type_names or ())] if name and not str(name).isdecimal()}
    if table.sample and names.isdisjoint(table.names or ()):  # Among words and gaps, nothing else may mark a header.
        headed = open_table(path, replace(layout, header=True))
        table = table if names.isdisjoint(headed.names or ()) else headed
    if not table.sample:
        raise DatasetError(f"{path} has no rows of data. Did the export finish?")
    if (
        purpose == "labels"
        and kinds.ids_of(data).dtype != object
        and not any(map(table.is_numeric, range(table.width)))
    ):
        # With no column of ids, a blank or a comma is part of a label such as "Neural Networks".
        if not any(role(name) == "split" for name in table.names or ()) and options.label is None:
            return open_table(path, replace(layout, separator=NO_SEPARATOR))
    return table


def read_node_table(table: Table, purpose: str, data: Dataset, options: Options, holds_label: bool) -> NodeRows:
    """`holds_label` says that the option `label` is about this table."""
    batch, path = table.whole(), table.path
    rows = NodeRows(path, len(batch.lines))
    label = columns.find(table, options.label) if holds_label and purpose != "split" else None
    key = columns.earlier_id_column(table, options)
    key = columns.find(table, options.id) if key is None else key
    key = kinds.column_named_as_a_kind(table, data) if key is None else key
    key = columns.id_column(table, batch, purpose, kinds.ids_of(data)) if key is None else key
    if key is not None and key == label:
        if options.id is not None or table.width > 1:
            raise DatasetError(f"{path}: {table.describe(key)} cannot be both the id and the label. Pass another id=.")
        key = None
    if key is not None:
        rows.ids = _read_ids(batch.cells(key), kinds.ids_of(data))
        if purpose == "features" and table.names:
            data.columns.setdefault("id", []).append(table.names[key])
        rows.node_type = kinds.described_by(table, key, rows.ids, data)
        table.notes.append(
            f"Rows of {path.name} were matched to {kinds.name(data, rows.node_type)} by {table.describe(key)}."
        )

    free = [column for column in range(table.width) if column != key and (table.names or table.sampled(column))]
    found = columns_of(table, batch, free, options, data.notes)
    ignored = [columns.find(table, name) for name in options.ignore if purpose == "features"]
    if options.encodings is not None:  # They say which columns are read, so one that is ignored counts as empty.
        for column in found.keys() & ignored:
            found[column] = replace(found[column], cells=Cells(pa.repeat("", rows.count), batch.lines, batch.place))
        rows.columns = list(found.values()) if purpose == "features" else []
        return rows
    roles = columns.assign(
        table,
        batch,
        [column for column in free if column not in ignored],
        purpose,
        label,
        guesses=options.label is None,
    )
    if len(roles.labels) > 1 and any(path.samefile(other) for other in options.files("features")):
        roles.labels = roles.labels[-1:]
        table.notes.append(
            f"{path.name} has the features too, so the label is its last, {table.describe(*roles.labels)}."
        )
    if purpose != "features" and not getattr(roles, purpose) and (purpose == "split" or options.label is None):
        raise DatasetError(f"{path} has no column of {purpose}.")
    if roles.labels:
        rows.labels = read_labels([found[column] for column in roles.labels], options)
        rows.label_names = [found[column].name for column in roles.labels]
        if table.width > 2:
            table.notes.append(f"The label is {', '.join(map(table.describe, roles.labels[:10]))} of {path.name}.")
    if roles.split:
        rows.split = _read_split(batch.cells(*roles.split))
    if purpose == "features":
        rows.columns = [replace(each, is_feature=column in roles.features) for column, each in found.items()]
    if unused := [table.describe(c) for c in free if c not in (*roles.features, *roles.labels, *roles.split)]:
        table.notes.append(f"Not used in {path.name}: {', '.join(unused[:10])}.")
    return rows


def _read_ids(cells: Cells, node_ids: np.ndarray) -> np.ndarray:
    ids = columns.id_values(cells, node_ids)
    repeated = np.ones(len(ids), bool)
    repeated[np.unique(ids, return_index=True)[1]] = False
    cells.refuse(repeated, "the node {} has a row already. Keep one, or add a header if these are not ids.")
    if str(ids[-1]).lower() in ("total", "sum", "mean", "average") and ids[-1] not in node_ids:
        cells.refuse(ids == ids[-1], "{} is no node of the graph, and looks like a summary of the others. Remove it.")
    return ids


def _read_split(cells: Cells) -> np.ndarray:
    known = columns.SPLIT_CODES | dict.fromkeys(MISSING, -1)
    position = pc.index_in(pc.utf8_lower(cells.values.cast(pa.string()).fill_null("")), pa.array(list(known)))
    cells.refuse(position.is_null(), "the split is {}, but must be train, val, test or empty.")
    return np.array(list(known.values()))[np.asarray(position)]
