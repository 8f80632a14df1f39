"""A text file as a table. No line is left out without a note or an error."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ..errors import DatasetError, show
from ..options import Options
from .blocks import Block, first_block, read_blocks
from .header import find_top
from .lines import NO_SEPARATOR, SPACE, Lines, content_and_comments, needs_cleaning, split, trim
from .separator import describe, find_separator
from .table import Batch, Table

SAMPLE_ROWS, SAMPLE_BYTES, MIN_SAMPLE_ROWS = 500, 50_000, 8


def open_text(path: Path, options: Options) -> Table:
    return _Text(path, options).table


def _first(lines: Lines) -> Lines:
    within = np.searchsorted(np.cumsum(pc.binary_length(lines.text[:SAMPLE_ROWS])), SAMPLE_BYTES)
    count = max(int(within), MIN_SAMPLE_ROWS)
    return Lines(lines.text[:count], lines.numbers[:count])


class _Text:
    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.options, self.place = path, options, f"{path}, line"
        self.skipped: Counter[str] = Counter()
        content, comments = map(_first, self._top_lines())
        self.separator = find_separator(content, options)
        rows = split(content, self.separator)
        unmarked = Lines(pc.utf8_ltrim(comments.text, "#%/ \t"), comments.numbers)
        top = find_top(rows.pairs(), split(unmarked, self.separator).pairs(), self.separator == SPACE, options.header)

        self.header_line, self.header = top.header or (0, [])
        self.last_top_line = max([self.header_line] + [line for line, _ in top.titles])
        widths = [len(cells) for _, cells in top.data] or [0]
        # A last column that is mostly empty counts if most rows have its separator.
        separated = mode(pc.list_value_length(rows.text).to_pylist()[len(rows.text) // 2 :] or [0])
        self.width = len(self.header) or max(mode(widths), min(separated, max(widths)))

        notes = [f"Line {n} of {path.name} was skipped as a title: {show(' '.join(row))}." for n, row in top.titles]
        if self.separator != NO_SEPARATOR:
            header = f"the header on line {self.header_line}" if self.header else "no header"
            notes.append(f"{path.name} has values separated by {describe(self.separator)}, and {header}.")
        elif self.header:
            notes.append(f"{path.name} has a header on line {self.header_line}.")
        sample = [(cells + [""] * self.width)[: self.width] for _, cells in top.data]
        self.table = Table(path, self.width, self.header or None, sample, self.batches, notes)
        self.table.comments = comments.text.to_pylist()
        if not sample:
            self._check_comments(comments, width=2, separator=find_separator(comments, options))

    def _top_lines(self) -> tuple[Lines, Lines]:
        content, comments = content_and_comments(first_block(self.path, self.options), self.options)
        if len(content.text) < MIN_SAMPLE_ROWS:  # a tiny file, or one whose first block is all comments or skipped
            for block in read_blocks(self.path, self.options, []):
                if block.first_line > 1 and len(content.text) < MIN_SAMPLE_ROWS:
                    more = content_and_comments(block, self.options)[0]
                    content = Lines(pa.concat_arrays([content.text, more.text]), np.r_[content.numbers, more.numbers])
                elif block.first_line > 1:
                    break
        return content, comments

    def batches(self) -> Iterator[Batch]:
        self.skipped.clear()
        blocks = read_blocks(self.path, self.options, self.table.notes)
        # The next block is parsed while the caller converts this one; Arrow does both without Python's lock.
        with closing(blocks), ThreadPoolExecutor(1) as pool:
            coming = pool.submit(self._parse_next, blocks)
            while batch := coming.result():
                coming = pool.submit(self._parse_next, blocks)
                if len(batch.lines):
                    yield batch
        if skipped := ", ".join(f"{what}: {count:,}" for what, count in self.skipped.items() if count):
            self.table.notes.append(f"Also skipped in {self.path.name}: {skipped}.")

    def _parse_next(self, blocks: Iterator[Block]) -> Batch | None:
        block = next(blocks, None)
        return self._tidy_rows(self._parse_regular(block) or self._parse_irregular(block)) if block else None

    def _parse_regular(self, block: Block) -> Batch | None:
        """The fast way, for a block in which every line is a full row. None for any other."""
        data, delimiter = block.data, self.separator
        if delimiter == SPACE and b"\t" in data:
            data = data.replace(b"\t", b" ")
        if block.first_line <= self.last_top_line or needs_cleaning(block, self.options):
            return None
        if len(delimiter.encode()) > 1 or (b'"' in data and delimiter != SPACE and b' "' in data):
            return None
        if data.endswith(trailing := delimiter.encode() + b"\n"):
            data = data.replace(trailing, b"\n")
        names = [str(column) for column in range(self.width)]
        try:
            table = csv.read_csv(
                pa.py_buffer(data),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                csv.ParseOptions(delimiter=delimiter),
                csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
        if table.num_rows != block.line_count or (b'"' in data and data.count(b'"') % 2):
            return None
        if delimiter == SPACE and any(pc.min(pc.binary_length(column)).as_py() == 0 for column in columns):
            return None
        if not data.isascii() or any(byte in data for byte in {b" ", b"\t", b"'"} - {delimiter.encode()}):
            columns = [trim(column) for column in columns]
        return Batch(columns, np.arange(block.first_line, block.first_line + block.line_count), self.place)

    def _parse_irregular(self, block: Block) -> Batch:
        content, comments = content_and_comments(block, self.options)
        comments = comments.where(comments.numbers != self.header_line)
        self._check_comments(comments, self.width, self.separator)
        self.skipped["comment lines"] += len(comments.numbers)
        content = content.where(content.numbers > self.last_top_line)
        if self.separator == "\t" and self.width > 1 and all(map(self.table.is_numeric, (0, 1))):
            # A row of numbers typed into a file of tabs often has spaces instead.
            typed = pc.invert(pc.match_substring(content.text, "\t"))
            if pc.any(typed).as_py():
                tabbed = pc.replace_substring_regex(pc.ascii_trim_whitespace(content.text), " +", "\t")
                content.text = pc.if_else(typed, tabbed, content.text)
        rows = split(content, self.separator, self.path)

        offsets, values = np.asarray(rows.text.offsets), rows.text.values
        starts, counts = offsets[:-1], np.diff(offsets)
        if counts.max(initial=0) > self.width:
            position = np.arange(len(values)) - np.repeat(starts, counts)
            surplus = np.flatnonzero((position >= self.width) & (np.asarray(pc.binary_length(values)) > 0))
            if surplus.size:
                raise self._too_wide(rows, int(np.searchsorted(starts, surplus[0], "right")) - 1)
        padded = pa.concat_arrays([values, pa.array([""])])  # a short row gets empty cells
        columns = [padded.take(np.where(c < counts, starts + c, len(values))) for c in range(self.width)]
        return Batch(columns, rows.numbers, self.place)

    def _tidy_rows(self, batch: Batch) -> Batch:
        """Without rows of bare separators, and without the header where joined files repeat it."""
        for what, cells in ("empty rows", [""] * self.width), ("repeats of the header", self.header):
            if cells and pc.any(pc.equal(batch.columns[0], cells[0])).as_py():
                same = [np.asarray(pc.equal(column, cell)) for column, cell in zip(batch.columns, cells, strict=True)]
                keep = ~np.logical_and.reduce(same)
                self.skipped[what] += int((~keep).sum())
                batch = Batch([column.filter(keep) for column in batch.columns], batch.lines[keep], self.place)
        return batch

    def _check_comments(self, comments: Lines, width: int, separator: str) -> None:
        """Where ids are words, "#python,#java" may be an edge."""
        if self.options.comments is not None or (self.table.sample and self.table.is_numeric(0)):
            return
        glued = comments.where(pc.match_substring_regex(comments.text, r"^[#%][\pL\pN]"))
        for line, cells in split(glued, separator).pairs():
            if len(cells) == width > 1:
                raise DatasetError(
                    f"{self.place} {line}: {show(cells[0])} could begin a comment or be a node's name. "
                    f"Pass comments={cells[0][0]!r} if such lines are comments, or comments='' if they are data."
                )

    def _too_wide(self, rows: Lines, at: int) -> DatasetError:
        cells = rows.text[at].as_py()
        standard = f"the header on line {self.header_line} has" if self.header else "most rows have"
        return DatasetError(
            f"{self.place} {rows.numbers[at]}: {show(cells)} is {len(cells)} values, but {standard} {self.width}. "
            "Put quotes around a value that contains the separator, or pass separator= or skip_rows=."
        )
