"""Which separator a text file uses."""

import re
from collections import Counter
from collections.abc import Iterable
from statistics import mode

from ..options import Options
from .lines import NO_SEPARATOR, SPACE, Lines, split
from .vocabulary import is_number

_USUAL = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", SPACE: "blanks"}  # the first wins a tie
_SPELLED = {"tab": "\t", "\\t": "\t", "space": SPACE, "comma": ",", "semicolon": ";"}
_UNUSUAL = re.compile(r"\s*(?:\d+ *([^\w .,;|\t\"+-]+|-+>?) *\d+(?:$|\s|\1)|[^,;\t]+ (-+>|--) )")  # 1::2, a -> b


def describe(separator: str) -> str:
    return _USUAL.get(separator, repr(separator))


def find_separator(sample: Lines, options: Options) -> str:
    """The separator that best makes a table of the `sample`, or NO_SEPARATOR if it is one column."""
    if options.separator is not None:
        return _SPELLED.get(options.separator, options.separator)
    text = sample.text.to_pylist()
    if text and (declared := re.fullmatch(r'"?sep=(.)"?\W*', text[0], re.IGNORECASE)):  # a line for Excel
        return declared[1]
    if options.decimal == "," and all(is_number(line.strip()) for line in text[1:] or text):
        return NO_SEPARATOR
    unusual = Counter(found[1] or found[2] for line in text if (found := _UNUSUAL.match(line)))
    candidates = [separator for separator, count in unusual.most_common(1) if 2 * count >= len(text)] + list(_USUAL)

    tables = {}
    for separator in candidates:
        rows = [row for _, row in split(sample, separator).pairs()]
        body = rows[len(rows) // 2 :]  # below any titles
        if body and (_majority(len(row) > 1 for row in body) or _majority(separator in line for line in text[-3:])):
            tables[separator] = rows
    if any(_commas_are_in_numbers(rows) for separator, rows in tables.items() if separator != ","):
        tables.pop(",", None)
    return max(tables, key=lambda separator: _merit(separator, tables[separator]), default=NO_SEPARATOR)


def _majority(votes: Iterable[bool]) -> bool:
    cast = list(votes)
    return 2 * sum(cast) >= len(cast) > 0


def _commas_are_in_numbers(rows: list[list[str]]) -> bool:
    body = rows[len(rows) // 2 :]
    return all(len(row) > 1 and all(is_number(cell) for cell in row if "," in cell) for row in body)


def _merit(separator: str, rows: list[list[str]]) -> tuple[bool, int, bool, int, int]:
    body = rows[len(rows) // 2 :]
    width = mode(map(len, body))
    numeric = [len(row) == width and all(map(is_number, row)) for row in body]
    return (
        width > 1,
        sum(numeric) if _majority(numeric) else 0,
        separator != SPACE,  # blanks are also found inside names
        sum(len(row) == width for row in rows),
        sum(map(is_number, body[-1])),
    )
