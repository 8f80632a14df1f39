"""The rows of one or more tables with the same columns, collected into a graph."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..dataset import Dataset
from ..errors import DatasetError, listed
from ..limits import check_count
from ..options import Options
from ..tables.delimited import Delimited
from ..tables.ids import holds_number_ids, id_format, note_lookalikes, number_words, words
from ..tables.numbers import RealNumbers
from ..tables.parquet import is_parquet, open_parquet
from ..tables.table import Batch, Table
from .edge_columns import ENDS, choose_columns
from .numbering import Numbering


def open_counted(path: Path, options: Options) -> tuple[Table, int | None]:
    """(a table, the count on the line above it, if there is one)"""
    if is_parquet(path):
        return open_parquet(path, options), None
    text = Delimited(path, options)
    ends = {name for end in ENDS for name in options.columns.get(end, ())}
    if options.header is None and len(ends) > 1 and any(ends <= set(row) for row in text.table.sample[:1]):
        text = Delimited(path, replace(options, header=True))  # Among words, nothing else may mark a header.
    counts = text.lines.text[0].as_py().split() if text.rows else []  # of edges, perhaps after that of nodes
    if text.rows and len(text.rows[0][1]) == 1 and text.table.width > 2:  # a spreadsheet has padded or quoted it
        counts = text.rows[0][1][0].split()
    if not 0 < len(counts) < min(3, text.table.width) or not all(n.isdecimal() and len(n) < 19 for n in counts):
        return text.table, None
    line = text.rows[0][0]
    table = Delimited(path, replace(options, skip_rows=line, header=None if options.header else options.header)).table
    table.notes.insert(0, f"Line {line} of {path.name} was skipped as a count: {' '.join(counts)}.")
    return table, int(counts[-1])


class EdgeRows:
    """With `triples`, a third column holds relations, whatever it looks like."""

    def __init__(self, options: Options, triples: bool = False) -> None:
        self.options, self.triples = options, triples
        self.parts: dict[str, list[Any]] = defaultdict(list)
        self.columns: dict[str, int] = {}
        self.column_names: dict[str, list[str]] = {}
        self.notes: list[str] = []
        self.counts: list[int] = []  # of each file's rows
        self.stated: list[tuple[Path, int | None]] = []
        self.first_line = 0

    def add(self, path: Path) -> None:
        table, stated = open_counted(path, self.options)
        if not table.sample:
            raise DatasetError(f"{path} has no edges: there is no row of data. Did the export finish?")
        if not self.columns:
            self.table, self.columns = table, choose_columns(table, self.options, self.triples)
            self.numbering = Numbering(self.options, holds_number_ids(table, [self.columns[end] for end in ENDS]))
        elif table.names:
            self.columns = choose_columns(table, self.options, self.triples)
        if table.width != self.table.width or (self.parts and self.parts.keys() != self.columns.keys()):
            raise DatasetError(f"{path} does not have the same columns as {self.table.path.name}.")
        if table.names:
            self.column_names = {what: [table.names[column]] for what, column in self.columns.items()}
        self.counts.append(0)
        self.stated.append((path, stated))
        numbers = RealNumbers(self.options.decimal, table.notes)
        for batch in table.batches():
            self.first_line = self.first_line or int(batch.lines[0])
            self.counts[-1] += len(batch.lines)
            check_count(sum(self.counts), "edges", path)
            self._add_batch(batch, numbers)
        self.notes += table.notes
        self.notes += [note for note in self._describe(table) if note not in self.notes]

    def _add_batch(self, batch: Batch, numbers: RealNumbers) -> None:
        ids, rows = self.numbering.read(batch.cells(*(self.columns[end] for end in ENDS))), len(batch.lines)
        self.parts["source"].append(ids[:rows])
        self.parts["target"].append(ids[rows:])
        if "weight" in self.columns:
            self.parts["weight"].append(numbers.read(batch.cells(self.columns["weight"]), "the weight"))
        if "relation" in self.columns:
            self.parts["relation"].append(words(batch.cells(self.columns["relation"]), "the relation"))

    def _describe(self, table: Table) -> list[str]:
        read = ", ".join(f"{what} in {table.describe(column)}" for what, column in self.columns.items())
        unused = [table.describe(column) for column in range(table.width) if column not in self.columns.values()]
        advice = f"Not used: {listed(unused)}. weight= and relation= choose a column."
        return [f"Read as edges: {read}.", *([advice] if unused else [])]

    def finish(self, path: Path) -> Dataset:
        ends, data = self.numbering.finish(self.parts.pop("source") + self.parts.pop("target"), path, self.notes)
        data.edge_index = torch.from_numpy(ends.reshape(2, -1))
        data.columns = self.column_names
        if not self.numbering.are_words:
            data.id_format = id_format([cell for end in ENDS for cell in self.table.sampled(self.columns[end])])
        if weights := self.parts["weight"]:
            data.edge_weight = torch.from_numpy(np.concatenate(weights))
        if relations := self.parts["relation"]:
            types, names = number_words(relations)
            if all(name.isdecimal() for name in names):  # 2 comes before 10
                order = np.array(sorted(range(len(names)), key=lambda at: (len(names[at]), names[at])))
                types, names = np.argsort(order)[types], names[order]
            data.edge_type, data.edge_type_names = torch.from_numpy(types), names.tolist()
            self.notes += note_lookalikes(names, "relations")
        self._check_counts(data)
        return data

    def _check_counts(self, data: Dataset) -> None:
        """A count above the rows is theirs, or that of the nodes."""
        for (path, stated), rows in zip(self.stated, self.counts, strict=True):
            may_count_nodes = "relation" not in self.columns and stated is not None and stated >= data.num_nodes
            if stated not in (None, rows) and not may_count_nodes:
                raise DatasetError(
                    f"{path} begins with the count {stated:,}, but has {rows:,} edges among {data.num_nodes:,} nodes. "
                    "Is it cut short? If not, pass skip_rows=1."
                )
