"""The files that `gcnrt predict` writes."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from gcnrt.cli.objectives import Columns
from gcnrt.cli.saving import replacing_output

SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t"}
SUFFIXES = (*SEPARATORS, ".parquet")
# Text that a spreadsheet would run. That with apostrophes before it gets one more, so that taking one off is safe.
_FORMULA = "^('*[=+@\t\r-])"


def write_table(path: Path, columns: Columns, notes: list[str]) -> None:
    """Every name of a column starts with a word of ours, so only the cells can look like formulas."""
    arrays = [pa.array(values, pa.string() if values.dtype == object else None) for _, values in columns]
    names, suffix = [name for name, _ in columns], path.suffix.lower()
    with replacing_output(path) as file:
        if suffix not in SEPARATORS:
            return parquet.write_table(pa.table(arrays, names), file)
        guarded = [_as_text(each) for each in arrays]
        csv.write_csv(pa.table(guarded, names), file, csv.WriteOptions(delimiter=SEPARATORS[suffix]))
    if any(each is not other and not each.equals(other) for each, other in zip(arrays, guarded, strict=True)):
        notes.append(f"In {path}, text that starts with = + - or @ has a ' before it, so that no spreadsheet runs it.")


def write_array(path: Path, values: np.ndarray) -> None:
    with replacing_output(path) as file:
        np.save(file, values)


def names_in(path: Path) -> list[str] | None:
    """The columns of a table, if it is one."""
    with suppress(pa.ArrowException, OSError, UnicodeError):
        if (separator := SEPARATORS.get(path.suffix.lower())) is None:
            return parquet.read_schema(path).names
        with csv.open_csv(path, parse_options=csv.ParseOptions(delimiter=separator)) as reader:
            return reader.schema.names
    return None


def _as_text(values: Any) -> Any:
    return pc.replace_substring_regex(values, _FORMULA, r"'\1") if values.type == pa.string() else values
