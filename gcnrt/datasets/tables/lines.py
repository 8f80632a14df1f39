"""From a text file to blocks, from a block to lines without comments, and from lines to values."""

import bz2
import csv
import gzip
import io
import lzma
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import DatasetError, blaming
from ..options import Options
from ..progress import progress_bar

BLOCK_CHARACTERS, MAX_LINE_CHARACTERS, MAX_QUOTED_LINES, DETECTED_BYTES = 4 << 20, 64 << 20, 10_000, 16 << 20
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
SPACE, NO_SEPARATOR = " ", "\x1f"  # as separators: any run of blanks; and that of a single column
_ZSTD = partial(pa.CompressedInputStream, compression="zstd")
_OPENERS: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, b"BZh.1AY": bz2.open, rb"\xfd7z": lzma.open, rb"\(\xb5/": _ZSTD}
_MARKERS = ("#", "%", "//", "```")
_SPREADSHEET_ERROR = r"^#(N/A|NV|[A-Z/0]{3,}[!?])($|[\s,;|])"  # a spoiled value, not a comment
# (a byte that must be in the block, pattern, replacement)
_REWRITES = (
    (b"#", r"^([-+0-9.,;eE \t]*[0-9])[ \t]+#( .*)?$", r"\1"),  # a comment after numbers
    (b"{", r"([ \t,;])\{.*'weight': (?:np\.\w+\()?([^,)}]+).*\}$", r"\1\2"),  # NetworkX writes a dict of attributes
    (b"{", r"[ \t,;]\{('.*)?\}$", ""),
    (b"(", r"^\(((?:-?\d+|'[^']*'), ?(?:-?\d+|'[^']*')(?:, ?[-+.\de]+)?)\),?$", r"\1"),  # printed tuples
)

Row = tuple[int, list[str]]  # a line's number and values


class Lines(NamedTuple):
    text: pa.Array  # strings; or lists of strings, once split
    numbers: np.ndarray  # from 1

    def where(self, keep: pa.Array | np.ndarray) -> "Lines":
        return self if (keep := np.asarray(keep)).all() else Lines(self.text.filter(keep), self.numbers[keep])

    def rows(self) -> list[Row]:
        """Split lines that have a value, without the empty values at the end of each."""
        rows = [(int(line), row) for line, row in zip(self.numbers, self.text.to_pylist(), strict=True) if any(row)]
        return [(line, row[: next(n for n in range(len(row), 0, -1) if row[n - 1])]) for line, row in rows]


def _decompressed(file: BinaryIO) -> Any:
    file.seek(0)
    magic = file.read(8)
    file.seek(0)
    return next((opener(file) for start, opener in _OPENERS.items() if re.match(start, magic)), file)


def encoding_of(path: Path) -> str:
    with path.open("rb") as file, blaming(path, "text"):
        top = _decompressed(file).read(DETECTED_BYTES)
    found = chardet.detect(top, max_bytes=DETECTED_BYTES, include_encodings=ENCODINGS, compat_names=False)
    if found["encoding"] is None:
        raise DatasetError(f"{path} is not text, nor any format that is read. If it is text, name its encoding=.")
    return found["encoding"].replace("ascii", "utf-8")


def read_blocks(path: Path, encoding: str, progress: bool | None = False) -> Iterator[tuple[bytes, np.ndarray]]:
    """(whole UTF-8 lines that end in a line feed, their numbers)."""
    line, size, what = 1, path.stat().st_size, f"{encoding} text (encoding= names another, such as 'cp1252')"
    with path.open("rb") as file, progress_bar(f"Reading {path.name}", size, progress) as done, blaming(path, what):
        stream = io.TextIOWrapper(_decompressed(file), encoding)
        next_line = partial(stream.readline, MAX_LINE_CHARACTERS)
        while text := stream.read(BLOCK_CHARACTERS) + next_line():
            if len(text) >= BLOCK_CHARACTERS + MAX_LINE_CHARACTERS:
                raise DatasetError(f"{path} has a line of over {MAX_LINE_CHARACTERS:,} characters. Put a row on each.")
            parts, quotes = [text], '"' in text and text.count('"')
            while quotes % 2 and len(parts) < MAX_QUOTED_LINES:  # perhaps inside a quoted value that spans lines
                parts.append(next_line())
                quotes += parts[-1].count('"')
            # Files joined end to end have byte-order marks inside, and DOS ends a file with \x1a.
            data = ("".join(parts).replace("\ufeff", "").rstrip("\x1a").removesuffix("\n") + "\n").encode()
            count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
            yield data, np.arange(line, line := line + count)
            done(file.tell())


def is_clean(data: bytes, options: Options) -> bool:
    """True if the block surely has no comment, and nothing to rewrite."""
    return not any(marker[0].encode() in data for marker in (*"#{(", *(options.comments or _MARKERS)))


def content_and_comments(data: bytes, numbers: np.ndarray, options: Options) -> tuple[Lines, Lines]:
    """A block's lines in two groups. Blank lines and those under `skip_rows` are in neither."""
    text = pc.split_pattern(pa.array([data], pa.string()), "\n").flatten()[:-1]
    for byte, pattern, replacement in _REWRITES:
        if byte in data:
            text = pc.replace_substring_regex(text, pattern, replacement, max_replacements=1)
    lines, trimmed, is_comment = Lines(text, numbers), pc.utf8_trim_whitespace(text), np.zeros(len(text), bool)
    for marker in _MARKERS if options.comments is None else options.comments:
        if marker.encode() in data:  # a spreadsheet puts quotes around a comment
            is_comment |= np.asarray(pc.or_(pc.starts_with(trimmed, marker), pc.starts_with(trimmed, f'"{marker} ')))
    if is_comment.any():
        is_comment &= ~np.asarray(pc.match_substring_regex(trimmed, _SPREADSHEET_ERROR))
    wanted = (np.asarray(pc.binary_length(trimmed)) > 0) & (numbers > options.skip_rows)
    return lines.where(wanted & ~is_comment), lines.where(wanted & is_comment)


def split(lines: Lines, separator: str, path: Path | None = None) -> Lines:
    """Each line's trimmed values, however many. Given the `path`, a quote that is never closed is an error."""
    text, numbers = lines
    if separator == SPACE:
        text = pc.ascii_trim_whitespace(pc.replace_substring(text, "\t", " "))
    elif len(separator) > 1:
        text, separator = pc.replace_substring(text, separator, NO_SEPARATOR), NO_SEPARATOR
    rows = pc.ascii_split_whitespace(text) if separator == SPACE else pc.split_pattern(text, separator)
    if pc.any(pc.match_substring(text, '"')).as_py():
        # An open quote swallows the extra line at the end, which is how it is noticed.
        reader = csv.reader([f"{t}\n" for t in (*text.to_pylist(), "")], delimiter=separator, skipinitialspace=True)
        quoted, starts = [], [0]
        with suppress(csv.Error):  # a value longer than any real one: an open quote again
            while (row := next(reader)) is not None and reader.line_num <= len(text):
                quoted.append(row)
                starts.append(reader.line_num)
        if (rest := starts.pop()) < len(text) and path:
            raise DatasetError(f"{path}, line {numbers[rest]}: a quote is never closed. Close or remove it.")
        rows = pa.concat_arrays([pa.array(quoted, rows.type), rows[rest:]])
        numbers = np.concatenate([numbers[starts], numbers[rest:]])
    return Lines(pa.ListArray.from_arrays(rows.offsets, trim(rows.values)), numbers)


def trim(values: pa.Array) -> pa.Array:
    """Values without the blanks, padding and single quotes around them."""
    values = pc.utf8_trim(values, " \t\n\0\u00a0\u200b\u202f\u3000")
    is_quoted = pc.any(pc.starts_with(values, "'")).as_py()
    return pc.replace_substring_regex(values, "^'(.*)'$", r"\1") if is_quoted else values
