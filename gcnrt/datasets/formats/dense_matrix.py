"""An adjacency matrix written out as a table, with or without labels on its rows and columns."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from ..column_names import names_nodes, plain
from ..dataset import Dataset
from ..errors import DatasetError, listed, show
from ..options import Options
from ..tables.delimited import Delimited
from ..tables.numbers import RealNumbers
from ..tables.table import Cells, is_number
from . import node_kinds
from .adjacency import DIRECTION
from .edge_columns import ASK_FOR_COLUMNS
from .matrix_frame import MARGINS, TRUTHS, Frame, find_frame
from .numbering import Numbering


def read(text: Delimited, options: Options) -> Dataset:
    if (frame := find_frame(text)) is None:
        raise DatasetError(f"{text.path} is no matrix, as its rows do not hold numbers. Leave out format=.")
    titles = [(line, row) for line, row in text.rows if line <= frame.line and line != frame.header_line]
    notes = [f"Line {n} of {text.path.name} was skipped as a title: {show(' '.join(row))}." for n, row in titles]
    notes += [f"Read as a matrix with {'no ' * (frame.columns is None)}labels.", DIRECTION]
    sides, entries, values = _read_entries(text, frame, notes)
    for side, what in enumerate(("row", "column")):
        cells = sides[side]
        if (last := cells.values[-1].as_py()).lower() in MARGINS and len(cells.lines) > 1:
            kept = entries[side] < len(cells.lines) - 1
            sides[side] = Cells(cells.values[:-1], cells.lines[:-1], cells.place)
            entries, values = entries[:, kept], values[kept]
            notes.append(f"The {what} {show(last)} was left out, as the sum of the others.")

    numbering = Numbering(options, all(is_number(label) for cells in sides for label in cells.values.to_pylist()))
    nodes, data = numbering.finish(list(map(numbering.read, sides)), text.path, notes)
    ends = np.zeros((2, data.num_nodes), bool)
    for side, own in enumerate(np.split(nodes, [len(sides[0].lines)])):
        sides[side].refuse(np.bincount(own)[own] > 1, "the label {} is there twice. Give each row and column its own.")
        ends[side, own], entries[side] = True, own[entries[side]]
    data.edge_index = torch.from_numpy(np.ascontiguousarray(entries))
    data.edge_weight = torch.from_numpy(values) if (values != 1).any() else None
    if (has_two := node_kinds.stated_by(options)) is None:
        has_two = not ends.all(0).any() if numbering.are_words else bool((ends[0] != ends[1]).any())
        if has_two and not (numbering.are_words or names_nodes(frame.corner) or options.format):
            raise node_kinds.question(text.path, data, ends, "the matrix is not square, or is cut short")
    if has_two:
        node_kinds.separate(data, ends, options)
    return data


def _read_entries(text: Delimited, frame: Frame, notes: list[str]) -> tuple[list[Cells], np.ndarray, np.ndarray]:
    """(the labels of the rows and of the columns, ``[2, E]`` positions of the entries that are not 0, their values)"""
    path = text.path
    table = Delimited(path, replace(text.options, skip_rows=frame.line, header=False, separator=text.separator)).table
    named = frame.columns or {number: str(number) for number in range(table.width)}
    columns, filled = list(named.values()), [column for column in named if column < table.width]
    if not table.sample or not filled or (frame.key or 0) >= table.width:
        raise DatasetError(f"{path} has no rows of numbers. Did the export finish?")
    if unused := [str(c + 1) for c in range(table.width) if c not in named and c != frame.key and table.sampled(c)]:
        notes.append(f"Not used: column {listed(unused)}.")
    numbers, positions, values, blanks = RealNumbers(text.options.decimal, notes), [], [], 0
    labels: list[str] = []
    lines: list[int] = []
    for batch in table.batches():
        cells = batch.cells(*filled)
        if (truths := pc.index_in(pc.ascii_lower(cells.values), pa.array(TRUTHS))).null_count < len(truths):
            cells.values = pc.coalesce(pa.array(TRUTHS.values()).take(truths), cells.values)
        block = numbers.read(cells, "an entry", allow_missing=True).reshape(-1, len(batch.lines)).T
        blanks += int(np.isnan(block).sum())
        row, column = np.nonzero(np.nan_to_num(block))
        positions.append(np.stack([row + len(lines), column]))
        values.append(block[row, column])
        labels += batch.columns[frame.key or 0].to_pylist()
        lines += batch.lines.tolist()
    if blanks:
        notes.append(f"{blanks:,} entries are empty or missing, and were read as no edge.")
    if frame.key is None:
        if len(lines) != len(columns) and text.options.format is None:
            raise DatasetError(f"{path} has {len(lines):,} rows of {len(columns):,} numbers. {ASK_FOR_COLUMNS}")
        labels = columns if len(lines) == len(columns) else [str(number) for number in range(len(lines))]
    elif not all(map(is_number, labels)):
        spelled = {plain(label): label for label in labels}  # R and spreadsheets respell the names of columns
        if len(spelled) == len(labels) and spelled.keys() == set(map(plain, columns)):
            columns = [spelled[plain(name)] for name in columns]
    sides = (labels, lines), (columns, [frame.header_line or 0] * len(columns))
    cells_of_sides = [Cells(pa.array(names), np.array(where), text.place) for names, where in sides]
    return cells_of_sides, np.concatenate(positions, axis=1), np.concatenate(values)
