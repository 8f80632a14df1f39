"""Where a text table's data begin, and what its columns are called."""

import re
from dataclasses import dataclass
from itertools import pairwise, takewhile
from statistics import mode

from .vocabulary import MISSING, is_number, names_both_ends, plain, role

MAX_TITLE_ROWS = 30
MAX_FULL_TITLE_ROWS = 4  # more rows than this that are as wide as the table are data, whatever they hold
_UNIT = re.compile(r"-*|[(\[]\D*[)\]]")  # under a column's name: a dash, or "(km)"

Row = tuple[int, list[str]]  # a line's number and values


@dataclass
class Top:
    titles: list[Row]
    header: Row | None
    data: list[Row]


def find_top(rows: list[Row], comments: list[Row], spaced: bool, has_header: bool | None) -> Top:
    """Divide a file's first rows. `spaced` says that blanks separate values, so that a title has many."""
    if has_header is False or not rows:
        return Top([], None, rows)
    body = _Body([cells for _, cells in rows], spaced)
    if has_header:
        at = next(at for at, (_, cells) in enumerate(rows) if len(cells) >= body.width)
        return Top(rows[:at], rows[at], rows[at + 1 :])

    for at, (line, cells) in enumerate(rows[:MAX_TITLE_ROWS]):
        if body.is_known_header(at):
            has_row_names = len(cells) == body.width - 1 and _counts_rows(rows[at + 1 :])  # as R writes tables
            units = [row for row in rows[at + 1 : at + 2] if all(map(_UNIT.fullmatch, row[1])) and 0 in body.numeric]
            return Top(rows[:at] + units, (line, [""] * has_row_names + cells), rows[at + 1 + len(units) :])
        if body.has_its_numbers(cells):
            break

    titles = list(takewhile(lambda row: body.is_title(row[1]), rows[:-1]))
    if len(titles) > MAX_TITLE_ROWS or sum(len(cells) == body.width for _, cells in titles) > MAX_FULL_TITLE_ROWS:
        titles = []
    elif not titles and _is_set_apart(rows) and not body.shares_a_word(rows[0][1]):
        return Top(rows[:1], None, rows[1:])
    data = rows[len(titles) :]
    for line, cells in reversed(comments):  # SNAP and NumPy put the header in a comment
        if line < data[0][0] and len(cells) == body.width and _names_columns(cells):
            return Top(titles, (line, cells), data)
    if titles and body.numeric and body.could_be_header(titles[-1][1]):
        return Top(titles[:-1], titles[-1], data)
    return Top(titles, None, data)


def _counts_rows(rows: list[Row]) -> bool:
    return all(cells[0] == str(number) for number, (_, cells) in enumerate(rows, 1))


def _is_set_apart(rows: list[Row]) -> bool:
    """Whether the first row has a word in it, and the only gap between rows comes after it."""
    gaps = [after[0] - before[0] > 1 for before, after in pairwise(rows)]
    return len(gaps) > 1 and gaps[0] and not any(gaps[1:]) and not all(map(is_number, rows[0][1]))


def _names_columns(cells: list[str]) -> bool:
    if role(cells[0]) == "id" and cells[1:] == [str(number) for number in range(len(cells) - 1)]:
        return True  # pandas numbers the columns that have no name
    if any(map(is_number, cells)):
        return False
    return names_both_ends(cells) or role(cells[0]) == "id" or all(map(role, cells))


class _Body:
    """What the rows of data look like, judged from the later half of the sample."""

    def __init__(self, rows: list[list[str]], spaced: bool) -> None:
        self.rows, self.spaced = rows, spaced
        later = rows[len(rows) // 2 :]
        self.width = mode(map(len, later))
        full = [row for row in later if len(row) >= self.width]
        self.numeric = [c for c in range(self.width) if 2 * sum(is_number(row[c]) for row in full) > len(full)]

    def has_its_numbers(self, cells: list[str]) -> bool:
        return bool(self.numeric) and all(c < len(cells) and is_number(cells[c]) for c in self.numeric)

    def could_be_header(self, cells: list[str]) -> bool:
        return len(cells) == self.width or (len(cells) > self.width and not self.spaced)

    def is_known_header(self, at: int) -> bool:
        cells = self.rows[at]
        if len(cells) < min(2, self.width) or not _names_columns(cells):
            return False
        if self.spaced and len(cells) != self.width:
            return len(cells) == self.width - 1 and bool(self.numeric) and all(map(role, cells))
        if self.numeric:
            return names_both_ends(cells) or len(cells) >= self.width and self._is_last_title(at)
        # Among words, "u,v" or "node1,node2" may just as well be an edge.
        full_rows_above = sum(len(row) >= self.width for row in self.rows[:at])
        if any({a, b} <= set(map(plain, cells)) for a, b in [("source", "target"), ("from", "to"), ("src", "dst")]):
            return full_rows_above <= MAX_FULL_TITLE_ROWS
        return full_rows_above == 0 and not self._resembles_others(cells)

    def is_title(self, cells: list[str]) -> bool:
        values = [cells[c] for c in self.numeric if c < len(cells)]
        if is_number(cells[0]) or (len(cells) == self.width and any(map(is_number, values))):
            return False
        if values and all(value.lower() in MISSING for value in values):
            return False
        if 0 in self.numeric:
            return True
        if self.shares_a_word(cells):
            return False
        return len(cells) < min(2, self.width) or (self.spaced and len(cells) != self.width) or bool(values)

    def _is_last_title(self, at: int) -> bool:
        return not any(self.is_title(row) and self.could_be_header(row) for row in self.rows[at + 1 : at + 2])

    def shares_a_word(self, cells: list[str]) -> bool:
        words = {cell for cell in cells if cell and not is_number(cell)}
        return any(row != cells and words.intersection(row) for row in self.rows)

    def _resembles_others(self, cells: list[str]) -> bool:
        stems = {cell.rstrip("0123456789") for cell in cells if cell}
        return any(cell.rstrip("0123456789") in stems for row in self.rows if row != cells for cell in row)
