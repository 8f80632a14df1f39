"""A Parquet file as a table."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from ..errors import blaming
from ..limits import check_count
from ..options import Options
from ..progress import progress_bar
from .table import SAMPLE_ROWS, Batch, Table

BATCH_ROWS = 1 << 20


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def open_parquet(path: Path, options: Options) -> Table:
    def read(rows: int) -> Iterator[list[pa.Array]]:
        with blaming(path, "Parquet"), parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(rows):
                if batch.num_rows:
                    yield [part for column in batch.columns for part in _plain(column)]

    def batches() -> Iterator[Batch]:
        size, row = path.stat().st_size, 1
        with progress_bar(f"Reading {path.name}", size, options.progress) as done:
            for columns in read(BATCH_ROWS):
                yield Batch(columns, np.arange(row, row + len(columns[0])), f"{path}, row")
                row += len(columns[0])
                done(size * row // total)

    with blaming(path, "Parquet"), parquet.ParquetFile(path) as file:
        total = check_count(file.metadata.num_rows, "rows", path)
        first = next(file.iter_batches(SAMPLE_ROWS), None)
        named = zip(first.schema.names, first.columns, strict=True) if first else []
        # pandas stores its index under a name of this kind.
        columns = [("" if n.startswith("__index_level") else n, part) for n, array in named for part in _plain(array)]
    text = [["" if value is None else str(value) for value in column.to_pylist()] for _, column in columns]
    sample = [list(row) for row in zip(*text, strict=True)]
    return Table(path, len(columns), [name for name, _ in columns], sample, batches, [f"{path.name} is Parquet."])


def _plain(column: pa.Array) -> list[pa.Array]:
    """Numbers or strings. A column of equally long lists of numbers, such as embeddings, becomes many columns."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _plain(column.dictionary_decode())
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return [column]
    if pa.types.is_boolean(kind):
        return [column.cast(pa.int8())]
    if not pa.types.is_nested(kind):
        return [column.cast(pa.string()).fill_null("")]
    if hasattr(column, "value_lengths") and len(lengths := column.value_lengths().unique()) == 1:
        values, width = column.flatten(), lengths[0].as_py()
        if width and (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
            return [values[position::width] for position in range(width)]
    return [pa.array(map(str, column.to_pylist()), pa.string())]
