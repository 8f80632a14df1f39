"""Cells as names: of nodes, relations and classes."""

import unicodedata
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import show
from .table import Cells, Table

PARTITIONS, WORDS_PER_PARTITION = 251, 50_000  # at most, and at least; set by benchmarks/reading.py --forms words


def holds_number_ids(table: Table, columns: list[int]) -> bool:
    """Whether these columns' ids are numbers. Those too long for 64 bits are as good as words."""
    digits = (cell for column in columns for cell in table.sampled(column) if cell.isdecimal())
    return all(map(table.is_numeric, columns)) and all(len(cell) < 20 and int(cell) < 2**63 for cell in digits)


def id_format(cells: list[str]) -> str | None:
    """The format that writes these numeric ids again, unless it is the plain one or there is none."""
    if not all(cell.isascii() and cell.removeprefix("+").isdecimal() and len(cell) < 30 for cell in cells):
        return None
    forms = ("d", "+d", f"0{min(map(len, cells), default=1)}d")
    fitting = next((form for form in forms if all(format(int(cell), form) == cell for cell in cells)), "d")
    return None if fitting == "d" else fitting


def words(cells: Cells, what: str) -> pa.Array:
    """Strings, none of them empty."""
    text = cells.values.cast(pa.string()).fill_null("")
    cells.refuse(pc.equal(text, ""), f"{what} is empty. Fill it in or remove the row.")
    if (np.frombuffer(text.buffers()[2], np.uint8) == ord("\n")).any():  # quicker than searching word by word
        cells.refuse(pc.match_substring(text, "\n"), f"{what} {{}} runs over several lines. Is a quote left open?")
    return text


def number_words(chunks: list[pa.Array]) -> tuple[np.ndarray, np.ndarray]:
    """(each word's int64 number, the distinct words in sorted order), for the chunks end to end. Empties the list.

    Arrow encodes the words a partition at a time, so that its hash table stays in the cache.
    """
    numbers = np.empty(sum(map(len, chunks)), np.int64)
    outs = np.split(numbers, np.cumsum([len(chunk) for chunk in chunks[:-1]], dtype=int))
    parts = range(min(PARTITIONS, 1 + len(numbers) // WORDS_PER_PARTITION))

    def put_back(at: int) -> None:
        outs[at][outs[at].copy()] = ranks[np.concatenate([codes[part][at] + firsts[part] for part in parts])]

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        parted = list(pool.map(_partitioned, (chunks.pop(0) for _ in outs), outs, repeat(len(parts))))
        found = list(pool.map(lambda p: pa.concat_arrays([c[p].values for c in parted]).dictionary_encode(), parts))
        ends = np.cumsum([np.diff(chunk.offsets) for chunk in parted], axis=0)  # of each chunk, in each partition
        codes = [np.split(np.asarray(found[part].indices), ends[:, part]) for part in parts]
        firsts = [0, *accumulate(len(part.dictionary) for part in found)]
        distinct = _as_they_look(pa.concat_arrays([part.dictionary.cast(pa.large_string()) for part in found]))
        ranks = np.asarray(pc.rank(distinct, tiebreaker="dense")).astype(np.int32) - 1
        list(pool.map(put_back, range(len(outs))))
    return numbers, np.asarray(distinct.take(np.unique(ranks, return_index=True)[1]))


def _partitioned(text: pa.Array, order: np.ndarray, count: int) -> pa.ListArray:
    """The words as `count` lists, by a checksum of each one's bytes. Their `order` is written."""
    offsets = np.frombuffer(text.buffers()[1], np.int32, len(text) + 1, 4 * text.offset)
    squares = np.square(np.frombuffer(text.buffers()[2], np.uint8)[offsets[0] : offsets[-1]])
    keys = np.add.reduceat(np.append(squares, np.uint8(0)), offsets[:-1] - offsets[0], dtype=np.uint8) % count
    order[:] = np.argsort(keys, kind="stable")
    return pa.ListArray.from_arrays(np.r_[0, np.bincount(keys, minlength=count).cumsum()], text.take(order))


def _as_they_look(text: pa.Array) -> pa.Array:
    """What looks the same is the same: accents stored apart or joined, spaces that do or do not break."""
    if pc.all(pc.string_is_ascii(text)).as_py():
        return text
    return pa.array([unicodedata.normalize("NFC", word).replace("\u00a0", " ") for word in text.to_pylist()])


def number_integers(ids: np.ndarray) -> np.ndarray:
    """Replace each of the int64 `ids`, in place, by its rank among the distinct ones. Returns those, in order."""
    low, high = int(ids.min()), int(ids.max())
    if high - low > 2 * len(ids):  # too far apart for a table with a slot for each
        encoded = pa.array(ids).dictionary_encode()
        distinct, ranks = np.unique(encoded.dictionary, return_inverse=True)
        ids[:] = ranks.astype(np.int32)[np.asarray(encoded.indices)]
        return distinct
    ids -= low
    present = np.zeros(high - low + 1, bool)
    present[ids] = True
    ids[:] = (np.cumsum(present, dtype=np.uint32) - 1)[ids]
    return np.flatnonzero(present) + low


def note_lookalikes(names: np.ndarray, what: str) -> list[str]:
    """A warning if two `names` differ only in case, width, quotes or a full stop. They may be one, mistyped."""
    bare = pc.utf8_lower(pc.utf8_normalize(pa.array(names, pa.large_string()), "NFKC"))
    codes = np.asarray(pc.utf8_rtrim(pc.replace_substring(bare, "\u2019", "'"), ".").dictionary_encode().indices)
    pair = " and ".join(map(show, alike := names[codes == np.bincount(codes, minlength=1).argmax()][:2]))
    return [f"Some {what} look alike, such as {pair}. They were kept apart."] if len(alike) > 1 else []
