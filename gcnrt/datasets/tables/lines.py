"""From a block of text to lines without comments, and from lines to values."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import DatasetError
from ..options import Options
from .blocks import Block

SPACE = " "  # as a separator: any run of blanks
NO_SEPARATOR = "\x1f"  # for a single column
_MARKERS = ("#", "%", "//", "```")
_SPREADSHEET_ERROR = r"^#(N/A|NV|[A-Z/0]{3,}[!?])($|[\s,;|])"  # a spoiled value, not a comment

# (a byte that must be in the block, pattern, replacement)
_REWRITES = (
    (b"#", r"^([-+0-9.,;eE \t]*[0-9])[ \t]+#( .*)?$", r"\1"),  # a comment after numbers
    (b"{", r"([ \t,;])\{.*'weight': (?:np\.\w+\()?([^,)}]+).*\}$", r"\1\2"),  # NetworkX writes a dict of attributes
    (b"{", r"[ \t,;]\{('.*)?\}$", ""),
    (b"(", r"^\(((?:-?\d+|'[^']*'), ?(?:-?\d+|'[^']*')(?:, ?[-+.\de]+)?)\),?$", r"\1"),  # printed tuples
)


@dataclass
class Lines:
    text: pa.Array  # strings; or lists of strings, once split
    numbers: np.ndarray

    def where(self, keep: pa.Array | np.ndarray) -> "Lines":
        keep = np.asarray(keep)
        return self if keep.all() else Lines(self.text.filter(keep), self.numbers[keep])

    def pairs(self) -> list[tuple[int, list[str]]]:
        """(line, values) of split lines, without the empty values at the end of each."""
        rows = [(int(line), row) for line, row in zip(self.numbers, self.text.to_pylist(), strict=True)]
        for _, row in rows:
            while row and not row[-1]:
                row.pop()
        return [(line, row) for line, row in rows if row]


def comment_markers(options: Options) -> tuple[str, ...]:
    return _MARKERS if options.comments is None else tuple(options.comments)


def needs_cleaning(block: Block, options: Options) -> bool:
    """False if the block surely has nothing for `content_and_comments` to take out but blank lines."""
    starts = {marker[0].encode() for marker in comment_markers(options)} | {byte for byte, _, _ in _REWRITES}
    return block.first_line <= options.skip_rows or any(start in block.data for start in starts)


def content_and_comments(block: Block, options: Options) -> tuple[Lines, Lines]:
    """The block's lines in two groups. Blank lines and those under `skip_rows` are in neither."""
    text = pc.split_pattern(pa.array([block.data], pa.string()), "\n").flatten()[:-1]
    for byte, pattern, replacement in _REWRITES:
        if byte in block.data:
            text = pc.replace_substring_regex(text, pattern, replacement, max_replacements=1)
    lines = Lines(text, block.first_line + np.arange(len(text)))
    trimmed = pc.utf8_trim_whitespace(text)
    wanted = (np.asarray(pc.binary_length(trimmed)) > 0) & (lines.numbers > options.skip_rows)
    is_comment = np.zeros(len(text), bool)
    for marker in comment_markers(options):
        if marker.encode() in block.data:
            is_comment |= np.asarray(pc.starts_with(trimmed, marker))
            is_comment |= np.asarray(pc.starts_with(trimmed, f'"{marker} '))  # a comment saved by a spreadsheet
    if is_comment.any():
        is_comment &= ~np.asarray(pc.match_substring_regex(trimmed, _SPREADSHEET_ERROR))
    return lines.where(wanted & ~is_comment), lines.where(wanted & is_comment)


def split(lines: Lines, separator: str, path: Path | None = None) -> Lines:
    """Each line's trimmed values. Given the file's `path`, a quote that is never closed is an error, else text."""
    text = lines.text
    if separator == SPACE:
        text = pc.ascii_trim_whitespace(text)
    elif len(separator) > 1:
        text, separator = pc.replace_substring(text, separator, NO_SEPARATOR), NO_SEPARATOR
    if pc.any(pc.match_substring(text, '"')).as_py():
        rows = _split_quoted(Lines(text, lines.numbers), separator, path)
    elif separator == SPACE:
        rows = Lines(pc.ascii_split_whitespace(text), lines.numbers)
    else:
        rows = Lines(pc.split_pattern(text, separator), lines.numbers)
    return Lines(pa.ListArray.from_arrays(rows.text.offsets, trim(rows.text.values)), rows.numbers)


def trim(values: pa.Array) -> pa.Array:
    """Values without the blanks and single quotes around them."""
    values = pc.utf8_trim_whitespace(values)
    if pc.any(pc.starts_with(values, "'")).as_py():
        return pc.replace_substring_regex(values, "^'(.*)'$", r"\1")
    return values


def _split_quoted(lines: Lines, separator: str, path: Path | None) -> Lines:
    text = pc.replace_substring(lines.text, "\t", " ") if separator == SPACE else lines.text
    # An open quote swallows the extra line at the end, which is how it is noticed.
    reader = csv.reader([line + "\n" for line in text.to_pylist()] + ["\n"], delimiter=separator, skipinitialspace=True)
    rows, starts = [], [0]
    try:
        for row in reader:
            if reader.line_num <= len(text):
                rows.append(row)
                starts.append(reader.line_num)
    except csv.Error:  # a value longer than any real one: an open quote again
        pass
    if path and starts[-1] < len(text):
        raise DatasetError(f"{path}, line {lines.numbers[starts[-1]]}: a quote is never closed. Close or remove it.")
    rest = range(starts.pop(), len(text))
    rows += [text[at].as_py().split(separator) for at in rest]
    return Lines(pa.array(rows, pa.list_(pa.string())), lines.numbers[[*starts, *rest]])
