"""Rows and columns from text and Parquet files, however they were saved. Importing this imports pyarrow.

Text goes through `blocks` (bytes to UTF-8 lines), `lines` (comments out, values apart), `separator` and `header`
(the layout, from the first rows) and `delimited`. `numbers` and `ids` then give meaning to the cells.
"""

from pathlib import Path

from ..options import Options
from .delimited import open_text
from .parquet import open_parquet
from .table import Table


def open_table(path: Path, options: Options) -> Table:
    """Look at the top of a text or Parquet file. The rest is read by `Table.batches`."""
    with path.open("rb") as file:
        is_parquet = file.read(4) == b"PAR1"
    return open_parquet(path, options) if is_parquet else open_text(path, options)
