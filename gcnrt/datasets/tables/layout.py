"""From a text table's first lines: what separates its values, where its data begin, and what its columns are called."""

import re
from itertools import pairwise, takewhile
from statistics import mode

from ..column_names import names_both_ends, names_nodes, plain, role
from ..options import Options
from .lines import NO_SEPARATOR, SPACE, Row
from .table import MISSING, is_number

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", SPACE: "blanks"}  # the first wins a tie
MAX_TITLE_ROWS = 30
MAX_FULL_TITLE_ROWS = 4  # more rows than this that are as wide as the table are data, whatever they hold
_SPELLED = {"tab": "\t", "\\t": "\t", "space": SPACE, "comma": ",", "semicolon": ";"}
_UNUSUAL = re.compile(r"\d+ *([^\w .,;|\t\"+-]+|-+>?) *\d(?:\1|[-+\d.,eE ])*$|[^,;\t]+ (-+>|--) ")  # 1::2, a -> b
_MOVIELENS = re.compile(r"\d+::([^ :]+|.*\))::")  # 1::F::25, 1::Heat (1995)::Crime; but no two IPv6 addresses


def find_separator(lines: list[str], options: Options) -> str:
    """The separator that most lines have, blanks coming last as names have them too; or NO_SEPARATOR."""
    if options.separator is not None:
        return _SPELLED.get(options.separator, options.separator)
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\W*', lines[0], re.IGNORECASE)):  # a line for Excel
        return declared[1]
    lines = [re.sub('"[^"]*"', "0", line).strip(" ") for line in lines]
    body = lines[len(lines) // 2 :]  # below any titles
    if not body or (options.decimal == "," and all(map(is_number, body))):
        return NO_SEPARATOR
    unusual = [found[1] or found[2]] if (found := _UNUSUAL.match(body[0])) else []
    unusual = ["::"] if _MOVIELENS.match(body[0]) else unusual
    seen = {s: [line.split(s.strip(" ") or None) for line in body] for s in (*"\t;|,", *unusual, SPACE)}
    seen = {s: [[c.strip() for c in r] for r in rows] for s, rows in seen.items() if _most([r[1:] for r in rows])}
    if any(all(r[1:] and all(is_number(c) for c in r if "," in c) for r in seen[s]) for s in seen.keys() - {","}):
        seen.pop(",", None)  # the commas are inside numbers
    numeric = [s for s, rows in seen.items() if all(is_number(cell) for row in rows for cell in row)]
    if numeric == [SPACE] and len({len(line.split()) for line in lines}) == 1:
        return SPACE  # tabs and spaces, mixed
    return max(seen, key=lambda s: (s != SPACE) * sum(s in line for line in lines), default=NO_SEPARATOR)


def _most(votes: list) -> bool:
    return 2 * sum(map(bool, votes)) >= len(votes)


def are_units(cells: list[str]) -> bool:
    return all(re.fullmatch(r"-*|[(\[]\D*[)\]]", cell) for cell in cells)  # a dash, or "(km)"


def names_columns(cells: list[str]) -> bool:
    if role(cells[0]) == "id" and cells[1:] == [str(number) for number in range(len(cells) - 1)]:
        return True  # pandas numbers the columns that have no name
    is_familiar = role(cells[0]) == "id" or all(map(role, cells)) or (len(cells) > 1 and names_nodes(cells[0]))
    return (is_familiar or names_both_ends(cells)) and not any(map(is_number, cells))


class Top:
    """A file's first rows, divided into `titles`, a `header` and `data`. With `spaced`, a title has many values."""

    def __init__(self, rows: list[Row], comments: list[Row], spaced: bool, has_header: bool | None) -> None:
        self.rows, self.spaced = [cells for _, cells in rows], spaced
        later = self.rows[len(rows) // 2 :] or [[]]
        self.width = mode(map(len, later))
        full = [row for row in later if len(row) >= self.width]
        self.numeric = [c for c in range(self.width) if 2 * sum(is_number(row[c]) for row in full) > len(full)]
        is_plain = has_header is False or not rows
        self.titles, self.header, self.data = ([], None, rows) if is_plain else self._divide(rows, comments, has_header)

    def _divide(self, rows: list[Row], comments: list[Row], stated: bool | None) -> tuple[list, Row | None, list[Row]]:
        for at, (line, cells) in enumerate(rows if stated else rows[:MAX_TITLE_ROWS]):
            if len(cells) >= self.width if stated else self._is_known_header(at):
                units = [r for r in rows[at + 1 : at + 2] if are_units(r[1]) and self.numeric]
                data = rows[at + 1 + len(units) :]
                counted = all(row[0] == str(number) for number, (_, row) in enumerate(data, 1))
                return rows[:at] + units, (line, [""] * (len(cells) == self.width - 1 and counted) + cells), data  # R's
            if not stated and self.numeric and all(c < len(cells) and is_number(cells[c]) for c in self.numeric):
                break
        titles = list(takewhile(lambda row: self._is_title(row[1]), rows[:-1]))
        gaps = [after[0] - before[0] > 1 for before, after in pairwise(rows)]
        if len(titles) > MAX_TITLE_ROWS or sum(len(cells) == self.width for _, cells in titles) > MAX_FULL_TITLE_ROWS:
            titles = []
        elif not titles and gaps[:2] == [True, False] and sum(gaps) == 1 and self._has_own_words(self.rows[0]):
            return rows[:1], None, rows[1:]  # a title that only a blank line marks
        data = rows[len(titles) :]
        for line, cells in reversed(comments):  # SNAP and NumPy put the header in a comment
            if line < data[0][0] and len(cells) == self.width and names_columns(cells):
                return titles, (line, cells), data
        header = next((row for row in reversed(titles) if self.numeric and self._could_be_header(row[1])), None)
        return [row for row in titles if row is not header], header, data

    def _could_be_header(self, cells: list[str]) -> bool:
        fits = len(cells) == self.width or (len(cells) > self.width and not self.spaced)
        return fits and not are_units(cells)

    def _is_known_header(self, at: int) -> bool:
        cells = self.rows[at]
        if len(cells) < min(2, self.width) or not names_columns(cells) or are_units(cells):
            return False
        if self.spaced and len(cells) != self.width:
            return len(cells) == self.width - 1 and bool(self.numeric) and all(map(role, cells))
        if self.numeric:  # it may name groups of columns, above the real header
            below = [row for row in self.rows[at + 1 : at + 2] if self._is_title(row) and self._could_be_header(row)]
            return names_both_ends(cells) or (len(cells) >= self.width and not below)
        # Among words, "u,v" or "node1,node2" may just as well be an edge.
        full_rows_above = sum(len(row) >= self.width for row in self.rows[:at])
        if any({a, b} <= set(map(plain, cells)) for a, b in [("source", "target"), ("from", "to"), ("src", "dst")]):
            return full_rows_above <= MAX_FULL_TITLE_ROWS
        others = {re.sub(r"\d+$", "0", cell) for row in self.rows if row != cells for cell in row if cell}
        return full_rows_above == 0 and others.isdisjoint(re.sub(r"\d+$", "0", cell) for cell in cells)

    def _is_title(self, cells: list[str]) -> bool:
        values = [cells[c] for c in self.numeric if c < len(cells)]
        is_full = len(cells) == self.width or not (self.spaced or 0 in self.numeric)  # but for empty cells at its end
        is_data = is_number(cells[0]) or (is_full and any(is_number(value.strip("()")) for value in values))
        if is_data or (values and all(value.lower() in MISSING for value in values)):
            return False
        is_odd = len(cells) < min(2, self.width) or (self.spaced and len(cells) != self.width) or bool(values)
        return 0 in self.numeric or (is_odd and self._has_own_words(cells))

    def _has_own_words(self, cells: list[str]) -> bool:
        words = {cell for cell in cells if cell and not is_number(cell)}
        return bool(words) and all(row == cells or words.isdisjoint(row) for row in self.rows)
