"""The columns of tables as features: categories are encoded, and empty cells are filled."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..column_names import plain
from ..encodings import Encoding, spans
from ..errors import DatasetError, listed, show
from ..formats.numbering import as_id
from ..limits import check_memory
from ..tables.ids import note_lookalikes
from .columns import ends_in_id
from .values import Column

MOST_CATEGORIES = 100  # of one column; the rarer ones have no feature
LEAST_COVERED = 0.1  # share of a column's words that are among those and repeat; names and free text stay below it
FEW_VALUES = 20  # up to here, numbers among words that repeat are categories, as in 0, 1, 2, 3+
MOST_SPOILED = 0.1  # share of words in a column that is still meant to hold numbers
_YEAR = re.compile(r"\d{4}|[/. -]\d\d\b")
# A whole number that was stored as a float. Not a code such as 007 or 1E5, nor 1.000, which may be a thousand.
_AS_FLOAT = re.compile(r"-?(0|[1-9]\d*)([.,](00?|0{4,})|(\.\d+)?[eE]\+\d+)")


@dataclass(frozen=True)
class Placed:
    """A column, and the node of each of its rows."""

    column: Column
    path: Path
    nodes: np.ndarray
    node_type: int | None


def encode(
    columns: list[Placed], num_nodes: int, earlier: list[Encoding] | None, notes: list[str]
) -> tuple[np.ndarray, list[Encoding]]:
    """(float64 ``[num_nodes, F]``, the encodings), which are the `earlier` ones if those are given."""
    pairs = [(_choose(each), each) for each in columns] if earlier is None else _match(earlier, columns)
    places = spans([encoding for encoding, _ in pairs])
    width = sum(map(len, places))
    check_memory(12 * num_nodes * width, f"{num_nodes:,} x {width:,} features", columns[0].path)
    x, encodings = np.zeros((num_nodes, width), order="F"), []
    said: dict[str, list[str]] = defaultdict(list)  # The columns that each note lists.
    for (encoding, placed), place in zip(pairs, places, strict=True):
        if placed is not None and place:
            try:
                values, is_empty = (_one_hot if encoding.kind == "category" else _filled)(placed.column, encoding, said)
            except DatasetError as error:
                raise DatasetError(f"{error}{' Or leave the column out with ignore=.' * (earlier is None)}") from error
            if earlier is None and encoding.kind != "category":
                encoding = replace(encoding, fill=_median(values[~is_empty], encoding))
            if is_empty.any():
                values[is_empty] = encoding.fill
                encoding = replace(encoding, empty_nodes=placed.nodes[is_empty])
                said[_EMPTY].append(f"{is_empty.sum():,} in {placed.column.title}")
            if len(placed.nodes) < num_nodes:  # The others count as having empty cells.
                x[:, place.start : place.stop] = encoding.fill
                encoding = replace(encoding, empty_nodes=np.delete(np.arange(num_nodes), placed.nodes[~is_empty]))
            x[placed.nodes, place.start : place.stop] = values
        elif placed is not None and placed.column.is_feature:
            said[_UNUSED if earlier is None else _UNKNOWN].append(placed.column.title)
        encodings.append(encoding)
    if earlier is not None:
        read = {id(placed) for _, placed in pairs}
        said[_UNKNOWN] += [each.column.title for each in columns if id(each) not in read]
    notes += [f"{what}: {listed(items)}." for what, items in said.items() if items]
    return x, encodings


_EMPTY = "Empty cells were filled, with the median in training or as no category"
_UNUSED = "Not used as features, for being empty or differing in nearly every row"
_UNKNOWN = "Not read, as no features of the model"


def _median(values: np.ndarray, encoding: Encoding) -> float:
    median = float(np.median(values)) if len(values) else 0.0
    return float(round(median)) if encoding.kind == "flag" else median


def _choose(placed: Placed) -> Encoding:
    column = placed.column
    unused = Encoding(column.name, "unused", node_type=placed.node_type, is_optional=True)
    used = replace(unused, is_optional=False)
    number = replace(used, kind="number", form=column.reader.mark)
    if not column.is_feature:
        return unused
    if not ends_in_id(column.name):  # Such a number stands for a thing, and has no size.
        if not (words := column.words_in_sample):
            return number if column.sample else unused
        with suppress(DatasetError):
            column.flags()
            return replace(used, kind="flag")
        with suppress(DatasetError):
            if _YEAR.search(words[0]):
                return replace(used, kind="date", form=column.days()[1])
        are_few = len(set(column.sample)) <= FEW_VALUES and len(set(words)) < len(words)
        is_spoiled = len(words) <= MOST_SPOILED * len(column.sample) or len(set(words)) < 3
        if 2 * len(words) < len(column.sample) and is_spoiled and not are_few:
            return number
    codes, cells = column.words()
    counts: Counter[str] = Counter()
    for cell, count in zip(cells, np.bincount(codes).tolist(), strict=True):
        counts.update(dict.fromkeys(_categories_in(cell), count))
    common = counts.most_common(MOST_CATEGORIES)
    if sum(count for _, count in common if count > 1) < LEAST_COVERED * max(counts.total(), 1):
        return unused
    return replace(used, kind="category", categories=tuple(sorted(word for word, _ in common)))


def _categories_in(cell: str) -> list[str]:
    """Several, in a cell such as "Comedy|Drama". 10.0 is 10, since pandas writes it so in a column with a gap."""
    words = filter(None, map(str.strip, cell.split("|")))
    return [as_id(word.replace(",", ".")) if _AS_FLOAT.fullmatch(word) else word for word in words]


def _filled(column: Column, encoding: Encoding, said: dict[str, list[str]]) -> tuple[np.ndarray, np.ndarray]:
    if encoding.kind == "number":
        values = column.numbers(column.title, encoding.form)
    else:
        values = column.flags() if encoding.kind == "flag" else column.days(encoding.form)[0]
        said["Read as 0 or 1" if encoding.kind == "flag" else "Read as days since 1970"].append(column.title)
    return values[:, None].copy(), np.isnan(values)


def _one_hot(column: Column, encoding: Encoding, said: dict[str, list[str]]) -> tuple[np.ndarray, np.ndarray]:
    codes, cells = column.words()
    places = {category: place for place, category in enumerate(encoding.categories)}
    rows, others = np.zeros((len(cells), len(places)), bool), set[str]()
    for row, cell in enumerate(cells):
        rows[row, [places[word] for word in _categories_in(cell) if word in places]] = True
        others.update(word for word in _categories_in(cell) if word not in places)
    if others and not rows.any():  # more likely another spelling, or another column, than all new
        column.cells.refuse(
            np.array([bool(_categories_in(cell)) for cell in cells])[codes],
            f"{column.title} is {{}}, and none of its values is a category of the training data, such as "
            f"{show(encoding.categories[0])}. Write them alike, or if all are new, name the column in ignore=.",
        )
    said["Encoded as categories, with a feature for each"].append(f"{column.title} ({len(places):,})")
    if others:
        example = f"{len(others):,} in {column.title}, such as {show(min(others))}"
        said["Categories that are rare or new have no feature"].append(example)
    if note_lookalikes(np.array(encoding.categories, object), "categories"):
        said["Some categories look alike, and were kept apart, in"].append(column.title)
    return rows[codes], np.array([not cell for cell in cells])[codes]


def _match(encodings: list[Encoding], columns: list[Placed]) -> list[tuple[Encoding, Placed | None]]:
    """By name, or by position where there was no header."""
    pairs: list[tuple[Encoding, Placed | None]] = []
    left, files = list(columns), " or ".join(dict.fromkeys(str(each.path) for each in columns))
    for encoding in encodings:
        fitting = [each for each in left if each.node_type == encoding.node_type and encoding.name]
        same = [each for each in fitting if each.column.name == encoding.name]
        if not same and len(alike := [e for e in fitting if plain(e.column.name) == plain(encoding.name)]) == 1:
            same = alike if all(other.name != alike[0].column.name for other in encodings) else []
        pairs.append((encoding, same[0] if same else None))
        left = [each for each in left if not same or each is not same[0]]
    if lacking := [show(each.name) for each, placed in pairs if placed is None and each.name and not each.is_optional]:
        raise DatasetError(f"{files} has no column {listed(lacking)}, which the model reads. Add it, under that name.")
    unnamed = [at for at, each in enumerate(encodings) if not each.name]
    if needed := [at for at in unnamed if not encodings[at].is_optional]:
        if len(left) not in (len(unnamed), len(needed)):
            raise DatasetError(
                f"{files} has {len(left):,} columns beside the ids, but the model reads {len(needed):,}, by position. "
                "Give the columns that it was trained on."
            )
        for at, placed in zip(unnamed if len(left) == len(unnamed) else needed, left, strict=True):
            pairs[at] = encodings[at], placed
    return pairs
