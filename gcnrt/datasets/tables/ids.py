"""Cells as names: of nodes, relations and classes."""

import unicodedata
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import show
from .hashing import KEYS_AT_ONCE, KeyNumbers, encode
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
    if (np.frombuffer(text.buffers()[2], np.uint8) == ord("\n")).any():  # quicker than searching word by word
        cells.refuse(pc.match_substring(text, "\n"), f"{what} {{}} runs over several lines. Is a quote left open?")
    return text


def number_words(chunks: list[pa.Array]) -> tuple[np.ndarray, np.ndarray]:
    """(each word's int64 number, the distinct words in sorted order), for the chunks end to end."""
    words = pa.chunked_array(chunks, pa.string())
    numbers = np.empty(len(words), np.int64)
    cuts = [0, len(words) // 2, len(words)] if len(words) > KEYS_AT_ONCE else [0, len(words)]  # a half for each thread
    halves = [numbers[start:end] for start, end in pairwise(cuts)]
    with ThreadPoolExecutor(len(halves)) as pool:
        found = list(pool.map(encode, [words[start:end] for start, end in pairwise(cuts)], halves))
        merged = np.empty(sum(map(len, found)), np.int64)
        distinct = encode(pa.chunked_array([_as_they_look(half) for half in found]), merged)
        order = np.asarray(pc.sort_indices(distinct))
        rank = np.empty(len(order), np.int32)
        rank[order] = np.arange(len(order))
        list(pool.map(_look_up, halves, np.split(rank[merged], [len(found[0])])))
    return numbers, np.asarray(distinct.take(order))


def _as_they_look(words: pa.Array) -> pa.Array:
    """What looks the same is the same: accents stored apart or joined, spaces that do or do not break."""
    if pc.all(pc.string_is_ascii(words)).as_py():
        return words
    return pa.array([unicodedata.normalize("NFC", word).replace("\u00a0", " ") for word in words.to_pylist()])


def _look_up(numbers: np.ndarray, table: np.ndarray) -> None:
    """``numbers = table[numbers]`` in place, without a second array of that size."""
    for part in _parts(numbers):
        part[:] = table[part]


def _parts(array: np.ndarray) -> list[np.ndarray]:
    return [array[at : at + KEYS_AT_ONCE] for at in range(0, len(array), KEYS_AT_ONCE)]


def note_lookalikes(names: np.ndarray, what: str) -> list[str]:
    """A warning if two `names` differ only in case, width, quotes or a full stop. They may be one, mistyped."""
    bare = pc.utf8_lower(pc.utf8_normalize(pa.array(names, pa.string()), "NFKC"))
    bare = pc.utf8_rtrim(pc.replace_substring(bare, "\u2019", "'"), ".")
    counts = bare.value_counts()
    shared = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    if not len(shared):
        return []
    one, other = names[np.asarray(pc.equal(bare, shared[0]))][:2]
    return [f"Some {what} look alike, such as {show(one)} and {show(other)}. They were kept apart."]


def number_integers(ids: np.ndarray) -> np.ndarray:
    """Replace each of the int64 `ids`, in place, by its rank among the distinct ones. Returns those, in order."""
    flat = ids.reshape(-1)
    low, high = int(flat.min()), int(flat.max())
    if high - low > 2 * len(flat):  # too far apart for a table with a slot for each
        numbering = KeyNumbers()
        for part in _parts(flat):
            part[:] = numbering.add(part.view(np.uint64))
        distinct, rank = np.unique(numbering.keys.view(np.int64), return_inverse=True)
        _look_up(flat, rank)
        return distinct
    present = np.zeros(high - low + 1, bool)
    for part in _parts(flat):
        part -= low
        present[part] = True
    if not present.all():
        _look_up(flat, np.cumsum(present, dtype=np.uint32) - 1)
    return np.flatnonzero(present) + low
