"""Cells as names: of nodes, relations and classes."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .table import Cells, Table

_INT64_MAX = 2**63 - 1


def holds_number_ids(table: Table, columns: list[int]) -> bool:
    """Whether these columns' ids are numbers. Those too long for 64 bits are as good as words."""
    digits = (cell for column in columns for cell in table.sampled(column) if cell.isdecimal())
    return all(map(table.is_numeric, columns)) and all(len(cell) < 20 and int(cell) <= _INT64_MAX for cell in digits)


def words(cells: Cells, what: str) -> pa.Array:
    """Strings, none of them empty."""
    text = cells.values.cast(pa.string()).fill_null("")
    cells.refuse(pc.equal(text, ""), f"{what} is empty. Fill it in or remove the row.")
    cells.refuse(pc.match_substring(text, "\n"), f"{what} {{}} runs over several lines. Is a quote left open?")
    return text


def number_words(chunks: list[pa.Array]) -> tuple[np.ndarray, np.ndarray]:
    """(each word's int64 number, the distinct words in sorted order), for the chunks end to end."""
    encoded = pa.chunked_array(chunks, pa.string()).dictionary_encode()
    distinct = encoded.chunk(encoded.num_chunks - 1).dictionary
    if not pc.all(pc.string_is_ascii(distinct)).as_py():
        # What looks the same is the same: accents stored apart or joined, spaces that do or do not break.
        distinct = pa.array([unicodedata.normalize("NFC", w).replace("\u00a0", " ") for w in distinct.to_pylist()])
    in_order = distinct.unique().sort()
    rank = np.asarray(pc.index_in(distinct, in_order)).astype(np.int64)
    return np.concatenate([rank[np.asarray(chunk.indices)] for chunk in encoded.chunks]), np.asarray(in_order)


def number_integers(ids: np.ndarray) -> np.ndarray:
    """Replace each of the int64 `ids`, in place, by its rank among the distinct ones. Returns those, in order."""
    flat, step = ids.reshape(-1), 1 << 22
    low, high = int(flat.min()), int(flat.max())
    if high - low > 2 * len(flat):  # too far apart for a table with a slot for each
        encoded = pa.array(flat).dictionary_encode()
        distinct, rank = np.unique(np.asarray(encoded.dictionary), return_inverse=True)
        np.take(rank, np.asarray(encoded.indices), out=flat, mode="clip")
        return distinct
    parts = [flat[start : start + step] for start in range(0, len(flat), step)]
    present = np.zeros(high - low + 1, bool)
    for part in parts:
        part -= low
        present[part] = True
    if not present.all():
        rank = np.cumsum(present, dtype=np.uint32 if len(present) < 2**32 else np.int64) - 1
        for part in parts:
            part[:] = rank[part]
    return np.flatnonzero(present) + low
