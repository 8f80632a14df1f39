"""A table that is read in batches, where every cell can say which line it came from."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..column_names import plain
from ..errors import DatasetError, show

SAMPLE_ROWS = 500
MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none", "?")
_NUMBER = re.compile(r"[-+\u2212]?(\d{1,3}([.,'\u00a0\u202f]\d{3})+|\d+|(?=[.,]\d))(\.\d*|,\d+)?([eE][-+]?\d+)?")


def is_number(cell: str) -> bool:
    """Whether `cell` is a number in any common spelling."""
    return _NUMBER.fullmatch(cell) is not None


@dataclass
class Cells:
    """The values of one or more columns of a batch, column after column."""

    values: pa.Array
    lines: np.ndarray
    place: str  # such as "edges.csv, line"

    def refuse(self, wrong: pa.Array | np.ndarray, complaint: str) -> None:
        """Raise for the earliest line where `wrong` is true, if there is one. The value replaces ``{}``."""
        found = np.flatnonzero(np.asarray(wrong))
        if found.size:
            at = int(found[np.argmin(found % len(self.lines))])
            value = self.values[at].as_py()
            text = complaint.replace("{}", "empty" if value in (None, "") else show(value))
            raise DatasetError(f"{self.place} {self.lines[at % len(self.lines)]}: {text}")


@dataclass
class Batch:
    """Consecutive rows. Text gives columns of trimmed strings, and Parquet its own types."""

    columns: list[pa.Array]
    lines: np.ndarray  # each row's line in the file, from 1
    place: str

    def cells(self, *columns: int) -> Cells:
        chosen = [self.columns[column] for column in columns]
        if len({array.type for array in chosen}) > 1:
            chosen = [array.cast(pa.string()) for array in chosen]
        return Cells(chosen[0] if len(chosen) == 1 else pa.concat_arrays(chosen), self.lines, self.place)


@dataclass
class Table:
    path: Path
    width: int
    names: list[str] | None  # from the header, `width` of them
    sample: list[list[str]]  # the first rows of data, `width` cells each
    batches: Callable[[], Iterator[Batch]]  # none of them is empty
    notes: list[str] = field(default_factory=list)  # complete once the batches have been read
    comments: Sequence[str] = ()  # those near the top
    separator: str | None = None

    def sampled(self, column: int) -> list[str]:
        """The column's first values, without the empty ones."""
        return [row[column] for row in self.sample if row[column]]

    def is_numeric(self, column: int) -> bool:
        """Whether the column is meant to hold numbers, even if a few of its cells are spoiled."""
        return 2 * sum(map(is_number, values := self.sampled(column))) > len(values)

    def describe(self, column: int) -> str:
        return f"column {show(self.names[column], 30) if self.names and self.names[column] else column + 1}"

    def called(self, names: Sequence[str]) -> list[int]:
        """The column of each of these names, apart from case and punctuation, if there is exactly one."""
        own = list(map(plain, self.names or ()))
        return [own.index(name) for name in map(plain, names) if name and own.count(name) == 1]

    def whole(self) -> Batch:
        """Every row in one batch."""
        if not self.sample or not (batches := list(self.batches())):
            raise DatasetError(f"{self.path} has no rows of data. Did the export finish?")
        columns = [pa.concat_arrays(parts) for parts in zip(*(batch.columns for batch in batches), strict=True)]
        return Batch(columns, np.concatenate([batch.lines for batch in batches]), batches[0].place)
