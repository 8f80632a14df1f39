"""A text file as a table. No line is left out without a note or an error."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ..column_names import spread_over
from ..errors import DatasetError, show
from ..options import Options
from .layout import SEPARATORS, Top, find_separator
from .lines import NO_SEPARATOR, SPACE, Lines, content_and_comments, encoding_of, is_clean, read_blocks, split, trim
from .table import SAMPLE_ROWS, Batch, Table

SAMPLE_BYTES, MIN_SAMPLE_ROWS = 50_000, 8


def _first(parts: Sequence[Lines]) -> Lines:
    text = pa.chunked_array([part.text[:SAMPLE_ROWS] for part in parts], pa.string()).combine_chunks()[:SAMPLE_ROWS]
    count = min(len(text), max(int(np.searchsorted(np.cumsum(pc.binary_length(text)), SAMPLE_BYTES)), MIN_SAMPLE_ROWS))
    return Lines(text[:count], np.concatenate([part.numbers[:SAMPLE_ROWS] for part in parts])[:count])


class Delimited:
    """A text file's first `lines`, the same split into `rows`, and the `table` that they begin."""

    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.options, self.place = path, options, f"{path}, line"
        self.encoding = options.encoding or encoding_of(path)
        self.skipped: Counter[str] = Counter()
        tops, count = [content_and_comments(b"\n", np.ones(1, int), options)], 0  # for an empty file
        for block in read_blocks(path, self.encoding):
            tops.append(content_and_comments(*block, options))
            if (count := count + len(tops[-1][0].text)) >= MIN_SAMPLE_ROWS:
                break
        self.lines, comments = map(_first, zip(*tops, strict=True))
        self.separator = find_separator(self.lines.text.to_pylist(), options)
        cells = split(self.lines, self.separator)
        self.rows = cells.rows()
        unmarked = split(Lines(pc.utf8_ltrim(comments.text, "#%/ \t"), comments.numbers), self.separator)
        top = Top(self.rows, unmarked.rows(), self.separator == SPACE, options.header)

        (self.header_line, header), widths = top.header or (0, []), [len(row) for _, row in top.data] or [0]
        self.header = spread_over(header, widths)
        self.last_top_line = max(options.skip_rows, self.header_line, *(line for line, _ in top.titles))
        # A last column that is mostly empty counts if most rows have its separator.
        separated = mode(pc.list_value_length(cells.text).to_pylist()[len(cells.text) // 2 :] or [0])
        self.width = len(self.header) or max(mode(widths), min(separated, max(widths)))

        notes = [f"Line {n} of {path.name} was skipped as a title: {show(' '.join(row))}." for n, row in top.titles]
        named = f"the header on line {self.header_line}" if self.header else "no header"
        values = f"values separated by {SEPARATORS.get(self.separator, repr(self.separator))}"
        notes.append(f"{path.name} has {'one column' if self.separator == NO_SEPARATOR else values}, and {named}.")
        if not self.encoding.startswith("utf-8"):
            notes.append(f"{path.name} was read as {self.encoding.upper().replace('CP1252', 'Windows-1252')}.")
        sample = [(row + [""] * self.width)[: self.width] for _, row in top.data]
        remarks = comments.text.to_pylist()
        self.table = Table(path, self.width, self.header or None, sample, self.batches, notes, remarks, self.separator)
        if not sample:
            self._check_comments(comments, 2, find_separator(remarks, options))

    def batches(self) -> Iterator[Batch]:
        self.skipped.clear()
        blocks = read_blocks(self.path, self.encoding, self.options.progress)
        parsed = (self._tidy(self._parse(*block) or self._parse_irregular(*block)) for block in blocks)
        # The next block is parsed while the caller converts this one; Arrow does both without Python's lock.
        with ThreadPoolExecutor(1) as pool:
            coming = pool.submit(next, parsed, None)
            while batch := coming.result():
                coming = pool.submit(next, parsed, None)
                if len(batch.lines):
                    yield batch
        if skipped := ", ".join(f"{what}: {count:,}" for what, count in (+self.skipped).items()):
            self.table.notes.append(f"Also skipped in {self.path.name}: {skipped}.")

    def _parse(self, data: bytes, lines: np.ndarray) -> Batch | None:
        """Arrow's parser, for a block in which every line is a full row. None for any other."""
        separator, names = self.separator.encode(), [str(column) for column in range(self.width)]
        data = data.replace(b"\t", b" ") if self.separator == SPACE else data
        data = data.replace(separator + b"\n", b"\n") if data.endswith(separator + b"\n") else data
        is_misquoted = b'"' in data and (data.count(b'"') % 2 or (self.separator != SPACE and b' "' in data))
        if lines[0] <= self.last_top_line or len(separator) > 1 or is_misquoted or not is_clean(data, self.options):
            return None
        reading = csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1)
        as_text = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
        try:
            table = csv.read_csv(pa.py_buffer(data), reading, csv.ParseOptions(delimiter=self.separator), as_text)
        except pa.ArrowInvalid:
            return None
        columns = [column.combine_chunks() for column in table.columns]
        has_gaps = self.separator == SPACE and any(pc.min(pc.binary_length(c)).as_py() == 0 for c in columns)
        if not data.isascii() or any(byte in data for byte in {b" ", b"\t", b"'", b"\0"} - {separator}):
            columns = list(map(trim, columns))
        return None if has_gaps or table.num_rows != len(lines) else Batch(columns, lines, self.place)

    def _parse_irregular(self, data: bytes, lines: np.ndarray) -> Batch:
        content, comments = content_and_comments(data, lines, self.options)
        comments = comments.where(comments.numbers != self.header_line)
        self._check_comments(comments, self.width, self.separator)
        self.skipped["comment lines"] += len(comments.numbers)
        text, lines = content.where(content.numbers > self.last_top_line)
        if self.separator == "\t" and self.width > 1 and all(map(self.table.is_numeric, (0, 1))):
            tabbed = pc.replace_substring_regex(pc.ascii_trim_whitespace(text), " +", "\t")
            text = pc.if_else(pc.match_substring(text, "\t"), text, tabbed)  # a row that was typed in, with spaces
        rows, lines = split(Lines(text, lines), self.separator, self.path)
        surplus = pc.list_slice(rows, self.width)
        if len(wide := pc.list_parent_indices(surplus).filter(pc.not_equal(surplus.flatten(), ""))):
            cells = rows[at := wide[0].as_py()].as_py()
            standard = f"the header on line {self.header_line} has" if self.header else "most rows have"
            raise DatasetError(
                f"{self.place} {lines[at]}: {show(cells)} is {len(cells)} values, but {standard} {self.width}. Put "
                "quotes around a value that has the separator, or pass format='adjlist' if a row lists neighbours."
            )
        starts, ends = np.asarray(rows.offsets[:-1]), np.asarray(rows.offsets[1:])
        padded = pa.concat_arrays([rows.values, pa.array([""])])  # a short row gets empty cells
        places = (np.where(starts + c < ends, starts + c, len(rows.values)) for c in range(self.width))
        return Batch([padded.take(place) for place in places], lines, self.place)

    def _tidy(self, batch: Batch) -> Batch:
        """Without rows of bare separators, and without the header where joined files repeat it."""
        for what, cells in ("empty rows", [""] * self.width), ("repeats of the header", self.header):
            if cells and pc.any(pc.equal(batch.columns[0], cells[0])).as_py():
                keep = ~np.all([np.asarray(pc.equal(*pair)) for pair in zip(batch.columns, cells, strict=True)], 0)
                self.skipped[what] += int((~keep).sum())
                batch = Batch([column.filter(keep) for column in batch.columns], batch.lines[keep], self.place)
        return batch

    def _check_comments(self, comments: Lines, width: int, separator: str) -> None:
        """Where ids are words, "#python,#java" may be an edge."""
        if self.options.comments is None and not (self.table.sample and self.table.is_numeric(0)):
            glued = comments.where(pc.match_substring_regex(comments.text, r"^[#%][\pL\pN]"))
            for line, cells in split(glued, separator).rows():
                if len(cells) == width > 1:
                    raise DatasetError(
                        f"{self.place} {line}: {show(cells[0])} could begin a comment or be a node's name. "
                        f"Pass comments={cells[0][0]!r} if such lines are comments, or comments='' if they are data."
                    )
