"""Which column of a table of nodes holds the ids, the label and the split."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..column_names import plain, role
from ..errors import DatasetError, show
from ..options import Options
from ..tables.ids import holds_number_ids, number_words, words
from ..tables.numbers import whole_numbers
from ..tables.table import Batch, Cells, Table

SPLIT_CODES = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "dev": 1, "test": 2, "testing": 2}
_DISTINCT_SHARE = 0.7  # under 1, so that a repeated id is reported and not taken for a feature
_NAMES_SHARE = 0.9  # of a column's words are distinct, if they are names; a few people are namesakes
_ENDS_IN_ID = re.compile(r".*([\W_](?i:id)|[a-z]I[dD])")  # new_id and userId, but not paid


@dataclass
class Roles:
    """The columns beside the ids."""

    features: list[int]
    labels: list[int]
    split: list[int]


def find(table: Table, name: str | int | None) -> int | None:
    """The column of this name, or number from 1."""
    names = table.names or []
    if isinstance(name, str) and (name in names or plain(name) in filter(None, map(plain, names))):
        return names.index(name) if name in names else list(map(plain, names)).index(plain(name))
    return int(str(name)) - 1 if str(name).isdecimal() and 1 <= int(str(name)) <= table.width else None


def no_such_column(table: Table, option: str, name: str | int) -> DatasetError:
    known = f", or one of {show(', '.join(table.names), 200)}" if table.names else ""
    return DatasetError(
        f"{table.path} has no column {name!r} for {option}=. Give a number from 1 to {table.width}{known}."
    )


def ends_in_id(name: str) -> bool:
    return _ENDS_IN_ID.fullmatch(name) is not None


def id_values(cells: Cells, node_ids: np.ndarray) -> np.ndarray:
    """Numbers or words, as `node_ids` are."""
    if node_ids.dtype != object:
        return whole_numbers(cells, "the node's id", "The edges use numbers, so this file must too.")
    numbers, distinct = number_words([words(cells, "the node's id")])
    return distinct[numbers]


def earlier_id_column(table: Table, options: Options) -> int | None:
    """By its name in another data set. Of several tables, one's id may be a feature in the next."""
    features = table.called([each.name for each in options.encodings or ()])
    return min(table.called(options.columns.get("id", ())), key=features.__contains__, default=None)


def id_column(table: Table, batch: Batch, purpose: str, node_ids: np.ndarray) -> int | None:
    """By its name, or else by what it holds. None if rows go by position."""

    def share_of_nodes(column: int, least_distinct: float = 1) -> float:
        try:
            ids = id_values(batch.cells(column), node_ids)
        except DatasetError:
            return 0
        if len(distinct := set(ids.tolist())) < least_distinct * len(ids):
            return 0
        return len(distinct.intersection(node_ids.tolist())) / min(len(ids), len(node_ids))

    if table.width == 1:
        return None
    names, is_words = table.names or [], node_ids.dtype == object
    fitting = [column for column in range(len(names)) if is_words or table.is_numeric(column)]
    named = [column for column in fitting if role(names[column]) == "id"]
    others = [column for column in fitting if column not in named and ends_in_id(names[column])]
    if len(named) > 1:  # Of an "id" and a "name", the one that the edges use.
        named.sort(key=lambda column: (share_of_nodes(column, 0), bool(names[column])), reverse=True)
    if others and not (named and names[named[0]] and share_of_nodes(named[0], 0) >= 0.5):
        if (share := share_of_nodes(best := max(others, key=share_of_nodes))) >= 0.5:
            if not named or share >= share_of_nodes(named[0], 0):
                return best
    if named:
        return named[0]
    if names and role(names[0]) in ("label", "split"):
        return None
    if not table.is_numeric(0) or (table.width == 2 and purpose == "split"):
        return 0
    if not is_words and not holds_number_ids(table, [0]):
        return None
    return 0 if share_of_nodes(0, 1 if names else _DISTINCT_SHARE) >= 0.5 else None


def assign(table: Table, batch: Batch, free: list[int], purpose: str, label: int | None, guesses: bool) -> Roles:
    """Divide the `free` columns. Without a `label` and unless it `guesses`, all that can be features are."""
    names = table.names or [""] * table.width

    def is_split(column: int) -> bool:
        values = [value.lower() for value in table.sampled(column)]
        return 2 * sum(value in SPLIT_CODES for value in values) > len(values) or plain(names[column]) == "split"

    free = [column for column in free if column != label]
    split = [column for column in free if is_split(column)][:1] or (free[-1:] if purpose == "split" else [])
    if purpose == "split":
        return Roles([], [], split)
    free = [c for c in free if c not in split and not (table.names and role(names[c]) == "id")]
    if not guesses:
        return Roles(free if purpose == "features" else [], [] if label is None else [label], split)
    labels = [c for c in free if role(names[c]) == "label" or plain(names[c]) == "target"]
    # Beside "x", a column "y" is a coordinate.
    labels = [c for c in labels if plain(names[c]) != "y" or "x" not in map(plain, names)]
    text = [column for column in free if table.sampled(column) and not table.is_numeric(column)]
    if purpose == "labels":
        return Roles([], labels[:1] or text[-1:] or [c for c in free if not ends_in_id(names[c])] or free, split)
    for column in [column for column in labels if _holds_names(table, batch, column)]:
        table.notes.append(f"In {table.path.name}, {table.describe(column)} names each node, so it is no class.")
        labels.remove(column)
        free.remove(column)
    if not table.names and text == free[-1:]:
        labels = text
    return Roles([column for column in free if column not in labels[:1]], labels[:1], split)


def _holds_names(table: Table, batch: Batch, column: int) -> bool:
    """As Gephi's "Label" does: a word of its own for each node, or its id again."""
    values = batch.columns[column].cast(pa.string())
    known = values.filter(pc.not_equal(values, ""))
    if len(known) < 3 or len(known.unique()) < _NAMES_SHARE * len(known):
        return not len(known)
    ids = (batch.columns[at] for at, name in enumerate(table.names or []) if role(name) == "id")
    return not table.is_numeric(column) or any(values.equals(each.cast(pa.string())) for each in ids)
