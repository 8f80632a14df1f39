"""Numbering hundreds of millions of ids.

Arrow's `dictionary_encode` does the same, but waits for memory once for each id. Probing a hash table with whole
arrays keeps many loads in flight, which is several times faster once the table outgrows the cache.
"""

import numpy as np
import pyarrow as pa

_ODD = np.uint64(0x9E3779B97F4A7C15)
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
KEYS_AT_ONCE = 1 << 16  # so that temporaries stay in the cache


class KeyNumbers:
    """Gives each distinct uint64 key the next number from 0. Open addressing, under half full."""

    def __init__(self) -> None:
        self.count = 0
        self._keys = np.empty(0, np.uint64)  # by number
        self._slots = np.empty(0, np.int32)  # numbers, or -1

    @property
    def keys(self) -> np.ndarray:
        return self._keys[: self.count]

    def add(self, keys: np.ndarray) -> np.ndarray:
        """Each key's int32 number."""
        if self.count + len(keys) > len(self._keys):
            self._grow(self.count + len(keys))
        numbers = np.empty(len(keys), np.int32)
        waiting, at = np.arange(len(keys)), self._home(keys)
        while len(waiting):
            found = self._slots[at]
            if (vacant := np.flatnonzero(found < 0)).size:
                new = self._claim(at[vacant], vacant)
                self._slots[at[new]] = self.count + np.arange(len(new))
                self._keys[self.count : self.count + len(new)] = keys[new]
                self.count += len(new)
                found[vacant] = self._slots[at[vacant]]
            numbers[waiting] = found
            others = np.flatnonzero(self._keys[found] != keys)
            waiting, keys, at = waiting[others], keys[others], (at[others] + 1) % len(self._slots)
        return numbers

    def _home(self, keys: np.ndarray) -> np.ndarray:
        return ((_mixed(keys) * _ODD) >> np.uint64(65 - len(self._slots).bit_length())).view(np.int64)

    def _claim(self, slots: np.ndarray, claimants: np.ndarray) -> np.ndarray:
        """Write each claimant into its slot. Of several that want the same, one is left there; return those."""
        self._slots[slots] = claimants
        return claimants[self._slots[slots] == claimants]

    def _grow(self, count: int) -> None:
        capacity, keys = 1 << count.bit_length(), self.keys
        self._keys = np.concatenate([keys, np.empty(capacity - len(keys), np.uint64)])
        self._slots = np.full(2 * capacity, -1, np.int32)
        waiting, at = np.arange(len(keys)), self._home(keys)
        while len(waiting):
            vacant = self._slots[at] < 0
            self._slots[at[vacant]] = waiting[vacant]
            others = self._slots[at] != waiting
            waiting, at = waiting[others], (at[others] + 1) % len(self._slots)


def _mixed(keys: np.ndarray) -> np.ndarray:
    product = keys * _ODD
    return product ^ (product >> np.uint64(32))


def encode(words: pa.ChunkedArray, out: np.ndarray) -> pa.Array:
    """The distinct strings of `words`. Each word's position among them is written to `out`."""
    starts = range(0, len(words), KEYS_AT_ONCE)
    numbering, new_words = KeyNumbers(), []
    for at in starts:
        piece, known = words[at : at + KEYS_AT_ONCE].combine_chunks(), numbering.count
        numbers = out[at : at + KEYS_AT_ONCE] = numbering.add(fingerprints(piece))
        new = np.flatnonzero(numbers >= known)
        examples = np.empty(numbering.count - known, np.int64)
        examples[numbers[new] - known] = new
        new_words.append(piece.take(examples))
    distinct = pa.chunked_array([pa.concat_arrays(new_words)])
    if all(distinct.take(out[at : at + KEYS_AT_ONCE]).equals(words[at : at + KEYS_AT_ONCE]) for at in starts):
        return distinct.chunk(0)
    encoded = words.dictionary_encode().combine_chunks()  # two words share a fingerprint
    out[:] = encoded.indices
    return encoded.dictionary


def fingerprints(words: pa.Array) -> np.ndarray:
    """A uint64 hash of each string, eight bytes at a time. Different strings may, very rarely, share one."""
    _, offset_buffer, data = words.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(words) + 1, 4 * words.offset).astype(np.int64)
    text = np.zeros(offsets[-1] - offsets[0] + 8, np.uint8)
    text[:-8] = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    eights = np.ndarray(len(text) - 7, "<u8", text, strides=(1,))  # one starting at every byte
    at, left = offsets[:-1] - offsets[0], np.diff(offsets)
    hashes = eights[at] & _LOW_BYTES[np.minimum(left, 8)]
    longer = np.flatnonzero(left > 8)
    at, left = at[longer], left[longer]
    while len(longer):
        at, left = at + 8, left - 8
        hashes[longer] = _mixed(_mixed(hashes[longer])) ^ (eights[at] & _LOW_BYTES[np.minimum(left, 8)])
        more = left > 8
        longer, at, left = longer[more], at[more], left[more]
    return hashes
