"""Knowledge graphs: triples that are all numbers, and folders with a file of triples for each split."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ..dataset import Dataset
from ..edits import ends_of, ids_of
from ..errors import DatasetError
from ..options import Options
from ..tables.ids import words
from ..tables.numbers import whole_numbers
from . import node_kinds
from .edge_columns import konect_kind
from .edge_rows import EdgeRows, open_counted

_TRIPLES_FILE = re.compile(r"(?<![a-z])kg(?![a-z])|triple", re.IGNORECASE)
_MIN_ROWS = 6  # for the values to say anything


def read_splits(paths: dict[int, Path], options: Options) -> Dataset:
    """One graph from the files of its splits: 0 train, 1 validation, 2 test."""
    rows = EdgeRows(options, triples=not _has_weights(paths[0], options))
    for path in paths.values():
        rows.add(path)
    data = rows.finish(paths[0].parent)
    node_kinds.settle_for_edges(data, rows)
    set_edge_split(data, list(paths), rows.counts)
    return data


def _has_weights(path: Path, options: Options) -> bool:
    """Whether the third of three unnamed columns has fractions or only ones. Stars may also be relations."""
    table, count = open_counted(path, options)
    is_guess = (table.names, count, options.weight, options.relation) == (None,) * 4 and table.width == 3
    if not is_guess or not all(re.fullmatch(r"-?\d*\.?\d+", cell) for cell in table.sampled(2)):
        return False
    values = set(map(float, table.sampled(2)))
    if not all(map(float.is_integer, values)) or (values == {1} and len(table.sample) > 2):
        return True
    middle = set(table.sampled(1))
    is_counted = any(middle == {str(first + at) for at in range(len(middle))} for first in (0, 1))
    has_relations = is_counted and len(middle) < len(values) + ("0" in middle)
    if node_kinds.are_stars(values) and not has_relations and table.is_numeric(0) == table.is_numeric(1):
        raise _question(path, "column 3 may hold ratings", 3)
    return False


def _question(path: Path, reason: str, relation: int) -> DatasetError:
    order = "head, relation and tail" if relation == 2 else "head, tail and relation"
    return DatasetError(
        f"{path}: {reason}. Pass relation={relation} if the rows are {order}, or weight=3 if they are source, "
        "target and weight."
    )


def set_edge_split(data: Dataset, codes: list[int], counts: list[int]) -> None:
    data.edge_split = torch.tensor(codes, dtype=torch.int8).repeat_interleave(torch.tensor(counts))
    data.notes.append(f"The edges of {len(codes)} files were joined; edge_split says which each came from.")


def read_openke(paths: dict[int, Path], entities: Path | None, relations: Path | None, options: Options) -> Dataset:
    """Triples of numbers, and the files that give each number's name."""
    names = None if entities is None else _read_names(entities, options)
    if names is not None:  # which say what the nodes are
        options = replace(options, num_nodes=None, first_id=None, ids=None, bipartite=False)
    data = read_splits(paths, options)
    if entities is not None and names is not None:
        nodes = _listed_in(entities, names, ids_of(data))
        data.edge_index, data.num_nodes, data.node_ids = torch.from_numpy(nodes)[data.edge_index], len(names), names
        data.notes = [note for note in data.notes if "renumbered" not in note]
        data.notes.append(f"Nodes are numbered as in {entities.name}; node_ids has their names.")
    if relations is not None and data.edge_type is not None:
        names = _read_names(relations, options)
        types = _listed_in(relations, names, np.array(data.edge_type_names))
        data.edge_type, data.edge_type_names = torch.from_numpy(types)[data.edge_type], names.tolist()
    return data


def _read_names(path: Path, options: Options) -> np.ndarray:
    """The names of a file with a name and its number in each row, in the order of the numbers."""
    table, _ = open_counted(path, replace(options.for_further_files(), header=False, comments=""))
    if table.width != 2:
        raise DatasetError(f"{path} has {table.width} values in a row, but must have a name and its number.")
    batch, numbered = table.whole(), int(table.is_numeric(1))
    numbers = whole_numbers(batch.cells(numbered), "the number")
    order = np.argsort(numbers, kind="stable")
    batch.cells(numbered).refuse(numbers != np.argsort(order), "{} is out of turn. Count the names from 0.")
    return np.asarray(words(batch.cells(1 - numbered), "the name"))[order]


def _listed_in(path: Path, names: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    known = np.isin(numbers.astype(str), np.arange(len(names)).astype(str))
    if not known.all():
        raise DatasetError(f"{path} has no name for {str(numbers[~known][0])!r}. Do the files belong together?")
    return numbers.astype(np.int64)


def numeric_relation(data: Dataset, rows: EdgeRows) -> int | None:
    """For three columns of whole numbers that were read as weighted edges: the column of relations, from 1, if any."""
    options, table = rows.options, rows.table
    is_guess = table.names is None and (options.source, options.target, options.weight, options.relation) == (None,) * 4
    if not is_guess or table.width != 3 or data.edge_weight is None or konect_kind(table) or options.bipartite:
        return None
    has_decimals = ["." in "".join(table.sampled(column)) for column in range(3)]
    if (ids := ids_of(data)).dtype == object or has_decimals == [False, False, True]:
        return None
    (first, middle), last = (ids[end] for end in ends_of(data)), np.unique(data.edge_weight.numpy())
    if (last != np.floor(last)).any():
        return None
    if _TRIPLES_FILE.search(table.path.name):
        return 2 if len(middle) <= len(last) else 3
    # Relations are few and counted without gaps. So are the entities, over heads and tails together.
    entities = np.union1d(first, last)
    has_few = 1 < len(middle) < min(len(first), len(last)) and 2 * len(middle) <= len(entities)
    if has_few and _is_counted(middle) and _is_counted(entities, 0.5) and data.num_edges >= _MIN_ROWS:
        if _is_counted(entities) and entities[0] == middle[0] and len(entities) > max(len(first), len(last)):
            return 2
        if 2 * last[-1] >= entities[-1]:
            raise _question(table.path, f"column 2 has only {len(middle):,} values, so these may be triples", 2)
    # A few rows say less, but as edges these would have a self-loop or a weight of 0.
    is_odd = last[0] == 0 or bool((data.edge_index[0] == data.edge_index[1]).any())
    is_fewest = 1 < len(middle) <= min(len(first), len(last), data.num_edges / 2) and middle[-1] < last[-1]
    if is_odd and is_fewest and middle[0] == 0 and _is_counted(middle) and _is_counted(entities, 0.5):
        if data.num_edges < _MIN_ROWS or (len(middle) < len(last) and middle[-1] < first[-1]):
            raise _question(table.path, f"column 2 has only {len(middle):,} values, so these may be triples", 2)
    if last[0] == 0 and _is_counted(last) and 1 < len(last) <= len(first):
        if rows.stated[0][1] == data.num_edges:  # as OpenKE writes them
            return 3
        if 2 < len(last) <= len(middle) and 2 * len(last) <= data.num_edges:
            raise _question(table.path, "column 3 counts from 0, as relations do", 3)
        data.notes.append("The weights are whole numbers from 0. If they are relations, pass relation=3.")
    return None


def _is_counted(values: np.ndarray, share: float = 1.0) -> bool:
    """Whether the sorted `values` begin at 0 or 1, and are at least this `share` of the numbers up to their last."""
    return values[0] in (0, 1) and len(values) >= share * (values[-1] - values[0] + 1)
