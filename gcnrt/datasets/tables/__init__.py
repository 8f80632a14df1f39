"""Rows and columns from text and Parquet files, however they were saved. Importing this imports pyarrow."""

from pathlib import Path

from ..options import Options
from .delimited import Delimited
from .parquet import is_parquet, open_parquet
from .table import Table


def open_table(path: Path, options: Options) -> Table:
    """Look at the top of a text or Parquet file. The rest is read by `Table.batches`."""
    return open_parquet(path, options) if is_parquet(path) else Delimited(path, options).table
