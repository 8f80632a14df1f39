"""A table with nothing but numbers, as the folders of TUDataset and OGB have them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import DatasetError
from ..options import Options
from ..tables import open_table
from ..tables.numbers import RealNumbers, whole_numbers
from ..tables.table import Table


def read_integers(
    path: Path, options: Options, notes: list[str], *, width: int | None = None, within: range | None = None
) -> np.ndarray:
    """int64 ``[rows, columns]``."""
    table = _open(path, options, width, header=None)
    parts = [np.empty((0, table.width), np.int64)]
    for batch in table.batches():
        cells = batch.cells(*range(table.width))
        values = whole_numbers(cells, "a value")
        if within is not None:
            outside = (values < within.start) | (values >= within.stop)
            cells.refuse(outside, f"{{}} is outside {within.start} to {within.stop - 1}. Do the files belong together?")
        parts.append(values.reshape(table.width, -1).T)
    notes += _skips(table)
    return np.concatenate(parts)


def read_reals(
    path: Path, options: Options, notes: list[str], *, allow_missing: bool = False, dtype: type = np.float32
) -> np.ndarray:
    """``[rows, columns]``."""
    table = _open(path, options, None, header=False if allow_missing else None)  # a row with gaps looks like a title
    numbers = RealNumbers(options.decimal, notes)
    parts: list[np.ndarray] = [np.empty((0, table.width), dtype)]
    for batch in table.batches():
        values = numbers.read_wide(batch.cells(*range(table.width)), "a value", allow_missing)
        parts.append(values.astype(dtype).reshape(table.width, -1).T)
    notes += _skips(table)
    return np.concatenate(parts)


def holds_integers(path: Path, values: np.ndarray, options: Options) -> bool:
    """Whether the file of these `values` writes them as integers: 1, and not 1.0."""
    is_written_so = all(cell.lstrip("-").isdecimal() for row in _open(path, options, None, None).sample for cell in row)
    return is_written_so and bool((values == np.floor(values)).all())


def _open(path: Path, options: Options, width: int | None, header: bool | None) -> Table:
    if not path.is_file():
        raise DatasetError(f"{path} is missing, and the folder cannot be read without it.")
    table = open_table(path, replace(options.for_further_files(), header=header))
    if not table.sample:
        raise DatasetError(f"{path} has no rows of data. Did the export finish?")
    if width not in (None, table.width):
        raise DatasetError(f"{path} has {table.width} values in a row, but must have {width}.")
    return table


def _skips(table: Table) -> list[str]:
    return [note for note in table.notes if "skipped" in note or "header on line" in note]
