"""Whether a text file's first rows are those of an adjacency matrix, and where its labels are."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..column_names import names_both_ends, names_nodes, plain
from ..tables.delimited import Delimited
from ..tables.layout import are_units
from ..tables.table import MISSING, is_number
from .edge_columns import MAX_UNNAMED_COLUMNS
from .numbering import as_id

MAX_TITLES = 4
MARGINS = ("total", "totals", "grand total", "sum", "all")  # as the last label
TRUTHS = {"false": "0", "true": "1"}

Rows = list[list[str]]


@dataclass
class Frame:
    line: int  # the last above the values
    header_line: int | None = None
    columns: dict[int, str] | None = None  # the labels of those that have values, by position
    key: int | None = None  # the column of the rows' labels
    corner: str = ""  # what stands above those


def find_frame(text: Delimited) -> Frame | None:
    """With the option ``format="matrix"``, it takes no evidence that the numbers are a matrix."""
    is_sure = text.options.format == "matrix"
    for at, (line, top) in enumerate(text.rows[:MAX_TITLES] if text.options.header is not False else ()):
        units = [number for number, row in text.rows[at + 1 : at + 2] if are_units(row)]
        body = [row for _, row in text.rows[at + 1 + len(units) :]]
        width = max(map(len, body), default=0)
        top = [""] * (len(top) == width - 1 and bool(top[0]) and not _ends_with_labels(body)) + top  # R's has no corner
        rows = [row + [""] * (max(width, len(top)) - len(row)) for row in (top, *body)]
        if body and (frame := _labelled(max([line, *units]), line, rows, is_sure)):
            return frame
        if is_number(text.rows[at][1][0]):
            break
    return _without_row_labels(text, is_sure)


def _ends_with_labels(rows: Rows) -> bool:
    return _are_numbers([row[:1] for row in rows]) and not _are_numbers([row[-1:] for row in rows])


def _labelled(line: int, header_line: int, rows: Rows, is_sure: bool) -> Frame | None:
    top, *body = ([TRUTHS.get(cell.lower(), cell) for cell in row] for row in rows)
    key = len(top) - 1 if _ends_with_labels(body) and not _are_alike([row[0] for row in body], top) else 0
    filled = ([cell for cell in column if cell.lower() not in MISSING] for column in zip(*body, strict=True))
    is_text = [2 * sum(map(is_number, cells)) < len(cells) for cells in filled]
    columns = {c: name for c, name in enumerate(top) if c != key and not is_text[c]}
    if is_from_r := not is_text[key] and all(re.fullmatch(r"[VX]\d+", name) for name in columns.values()):
        columns = {c: name[1:] for c, name in columns.items()}
    corner, names = top[key], list(map(as_id, columns.values()))
    labels, values = [as_id(row[key]) for row in body], [[row[c] for c in columns] for row in body]
    if is_number(corner) or len(names) < max(2, len(top) - 2) or "" in names or not _are_numbers(values):
        return None
    if is_sure:
        is_matrix = not corner or is_text[key] or len(body) != len(top)  # else every name is a column's
    elif len(set(labels)) < len(labels):
        return None
    elif is_text[key]:  # mostly the same on both sides; or with an empty corner, of two kinds
        is_oblong = not corner and len(names) == len(top) - 1 > 2 and not names_both_ends(names)
        is_matrix = _are_alike(labels, names) or is_oblong
    else:
        is_matrix = set(names) >= {label for label in labels if label.lower() not in MARGINS}
        if (is_from_r or names == _counted(len(names))) and len(names) <= MAX_UNNAMED_COLUMNS:  # edges are saved so too
            has_decimals = all("." in row[0] for row in values)
            is_matrix &= len(values) == len(names) and (has_decimals or _is_adjacency(values))
    is_pivot = names_nodes(corner) and all(map(is_number, names[:2])) and names != _counted(3)
    return Frame(line, header_line, columns, key, corner) if is_matrix or is_pivot else None


def _are_alike(labels: list[str], names: list[str]) -> bool:
    shared = {plain(as_id(label)) for label in labels}.intersection(plain(as_id(name)) for name in names)
    return len(shared) > 1 and 2 * len(shared) >= min(len(labels), len(names))


def _without_row_labels(text: Delimited, is_sure: bool) -> Frame | None:
    line, names, width = text.last_top_line, text.table.names, text.table.width
    rows = [row for number, row in text.rows if number > line]
    is_full = all(len(row) == width and all(row) for row in rows) and all(map(text.table.is_numeric, range(width)))
    # In a complete graph's adjacency lists, each row has every node once.
    are_lists = len({tuple(sorted(row)) for row in rows}) == 1 and all(len(set(row)) == len(row) for row in rows)
    if not _are_numbers(rows) or not (is_sure or (is_full and not are_lists and not names_both_ends(names or []))):
        return None
    if names is None and text.options.header is None and rows[0] == _counted(width) and len(rows) != width:
        line, names, rows = text.rows[-len(rows)][0], rows[0], rows[1:]  # from pandas, without the index
    if width > MAX_UNNAMED_COLUMNS:
        is_square = len(rows) <= width  # the rest of the rows are counted as they are read
    else:
        is_square = len(rows) == width > 2 and _is_adjacency(rows)
    frame = Frame(line, text.header_line or line, dict(enumerate(names))) if names else Frame(line)
    return frame if is_sure or is_square else None


def _counted(count: int) -> list[str]:
    return [str(number) for number in range(count)]


def _are_numbers(rows: Rows) -> bool:
    """Whether most cells are, so that a spoiled one is refused with its line."""
    cells = [cell for row in rows for cell in row if cell.lower() not in MISSING]
    return bool(cells) and sum(map(is_number, cells)) >= 0.75 * len(cells)


def _is_adjacency(rows: Rows) -> bool:
    """Whether a small square of numbers looks more like a matrix than like as many edges."""
    square = np.zeros((len(rows), len(rows)))
    for i, j in np.ndindex(square.shape):
        with suppress(ValueError, IndexError):
            square[i, j] = float(rows[i][j].replace(",", "."))
    has_fractions = ((square[:, :2] != 0) & (np.abs(square[:, :2]) < 1)).any()  # which are no ids
    is_binary, is_symmetric = np.isin(square, (0, 1)).all(), (square == square.T).all()
    return bool(has_fractions or is_binary or is_symmetric or not square.diagonal().any())
