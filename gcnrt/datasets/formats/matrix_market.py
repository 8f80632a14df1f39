"""Matrix Market files, with the malformed banners and size lines that collections publish.

SciPy's reader refuses those and names no line, so the entries are read as any other table.
"""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..dataset import Dataset
from ..edits import add_reverses
from ..errors import DatasetError, show
from ..limits import check_count
from ..options import Options
from ..tables import open_table
from ..tables.lines import encoding_of, read_blocks
from ..tables.numbers import RealNumbers, whole_numbers
from ..tables.table import Table
from .adjacency import as_two_kinds, from_entries

_BANNER = re.compile(r"^\W*matrix ?market\W+(?:matrix|vector)\b.*", re.IGNORECASE | re.MULTILINE)
_BANNER_WITHIN_LINES = 30
_KINDS = ("coordinate", "array", "real", "double", "integer", "pattern")
_MIRRORED = ("symmetric", "hermitian", "skew-symmetric")
_SYMMETRIES = ("general", "unsymmetric", *_MIRRORED)


@dataclass
class _Header:
    words: list[str]
    sizes: list[int]
    size_line: int

    @property
    def mirrored(self) -> bool:
        return any(word in self.words for word in _MIRRORED)


def has_banner(path: Path, options: Options) -> bool:
    return any(_BANNER.match(line) for line in _top(path, options)[:_BANNER_WITHIN_LINES])


def read(path: Path, options: Options) -> Dataset:
    """Entry (i, j) is an edge from i to j."""
    header = _read_header(path, options)
    table = open_table(path, replace(options, skip_rows=header.size_line, header=False))
    rows, columns, values = (_dense_entries if "array" in header.words else _listed_entries)(table, header, options)
    data = from_entries(path, rows, columns, values, (header.sizes[0], header.sizes[1]), first_id=1)
    data.notes[:0] = [f"Read as Matrix Market ({' '.join(header.words)}).", *table.notes]
    if header.mirrored and options.undirected is not False:
        add_reverses(data, weight_sign=-1.0 if "skew-symmetric" in header.words else 1.0)
    return as_two_kinds(data, options)


def _top(path: Path, options: Options) -> list[str]:
    return next(read_blocks(path, options.encoding or encoding_of(path)), [b""])[0].decode().split("\n")


def _read_header(path: Path, options: Options) -> _Header:
    lines = _top(path, options)
    start = next(at for at, line in enumerate(lines) if _BANNER.match(line))
    words = re.findall(r"[a-z][a-z-]*", lines[start].lower().rpartition("matrix")[2])
    if end := next((at + 1 for at, word in enumerate(words) if word in _SYMMETRIES), None):
        words = words[:end]  # anything further is a remark
    if unknown := [word for word in words if word not in _KINDS + _SYMMETRIES]:
        raise DatasetError(
            f"{path}, line {start + 1}: a matrix that is {show(unknown[0])} cannot be read as a graph. "
            "It must be real, integer or pattern, and general, symmetric or skew-symmetric."
        )

    count = 2 if "array" in words else 3
    candidates, line = [], start + 2
    for line, text in enumerate(lines[start + 1 :], start + 2):
        cells = re.findall(r'[^\s,;"%#]+', text)
        if len(cells) == count and all(re.fullmatch(r"-?\d{1,30}(\.0*)?", cell) for cell in cells):
            candidates.append(_Header(words, [int(cell.partition(".")[0]) for cell in cells], line))
        if cells and not text.lstrip(' \t"').startswith(("%", "#")):
            break
    # Network Repository writes the sizes in a comment. The first plain line is then an entry, which may have three
    # whole numbers too. A wrong choice here cannot pass unnoticed, as the entries are counted afterwards.
    if len(candidates) > 1:
        (height, width), (row, column) = (candidate.sizes[:2] for candidate in candidates[-2:])
        if row <= height and column <= width and (row, column) != (height, width):
            candidates.pop()
    if not candidates:
        sizes = "rows and columns" if count == 2 else "rows, columns and entries"
        raise DatasetError(f"{path}, line {line}: the numbers of {sizes} must follow the banner, but do not.")

    header = candidates[-1]
    where = f"{path}, line {header.size_line}"
    rows, columns = (check_count(size, "nodes", where) for size in header.sizes[:2])
    check_count(header.sizes[2] if count == 3 else rows * columns, "entries", where)
    if header.mirrored and rows != columns:
        raise DatasetError(f"{where}: a symmetric matrix must be square, but this one is {rows:,} x {columns:,}.")
    return header


def _check_total(table: Table, header: _Header, found: int, stated: int) -> None:
    if found != stated:
        raise DatasetError(
            f"{table.path}, line {header.size_line} claims {stated:,} entries, but the file has {found:,}. "
            "Is it cut short? If not, correct that line."
        )


def _listed_entries(
    table: Table, header: _Header, options: Options
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    if table.sample and table.width not in (2, 3):
        raise DatasetError(
            f"{table.path}, line {header.size_line + 1}: an entry is a row, a column and perhaps a value, "
            f"but these have {table.width} values."
        )
    if table.sample and (table.width == 2) != ("pattern" in header.words):
        table.notes.append(f"Whatever the banner says, the entries have {'no ' * (table.width == 2)}values.")
    numbers = RealNumbers(options.decimal, table.notes)
    ends, values = [np.empty((2, 0), np.int64)], []
    for batch in table.batches() if table.sample else ():
        cells = batch.cells(0, 1)
        pair = whole_numbers(cells, "an index", mark=options.decimal).reshape(2, -1) - 1
        outside = (pair < 0) | (pair >= np.array(header.sizes[:2])[:, None])
        size = f"{header.sizes[0]:,} x {header.sizes[1]:,}"
        cells.refuse(outside.ravel(), f"the index {{}} is outside the {size} matrix. Indices are counted from 1.")
        ends.append(pair)
        if table.width == 3:
            values.append(numbers.read(batch.cells(2), "the value"))
    rows, columns = np.concatenate(ends, axis=1)
    _check_total(table, header, len(rows), header.sizes[2])
    return rows, columns, np.concatenate(values) if values else None


def _dense_entries(table: Table, header: _Header, options: Options) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values run down the columns; those of a symmetric matrix cover only the lower triangle."""
    cells = table.whole().cells(*range(table.width))
    values = RealNumbers(options.decimal, table.notes).read(cells, "the value").reshape(table.width, -1).T.ravel()
    height, width = header.sizes
    skew = int("skew-symmetric" in header.words)
    _check_total(
        table, header, len(values), (height - skew) * (height - skew + 1) // 2 if header.mirrored else height * width
    )
    columns, rows = np.triu_indices(height, skew) if header.mirrored else np.divmod(np.arange(len(values)), height)
    nonzero = values != 0
    return rows[nonzero], columns[nonzero], values[nonzero]
