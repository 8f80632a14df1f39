"""Caches that find a value by a tensor's identity, check it by the tensor's contents, and never keep the tensor alive.

torch's version counter cannot check it: it misses `.data`, fused optimisers, collectives, DLPack and CUDA graphs.
"""

import itertools
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from torch import Tensor

from gcnrt._compat import no_torch_function, version_of
from gcnrt._native import C
from gcnrt.graph.guessing import HITS_BEFORE_GUESSING, guesses, without_guesses

T = TypeVar("T")


def stamp_of(tensor: Tensor) -> Hashable:
    """A checksum of a dense tensor's values, shape, type and device. On a GPU it waits for the current stream."""
    return _Unread(tensor) if _recording_witness() else C.checksum(tensor)


def stamps_of(tensors: Sequence[Tensor]) -> Sequence[Hashable]:
    """The `stamp_of` each, with one launch and one wait."""
    return [*map(_Unread, tensors)] if _recording_witness() else C.checksums(tensors)


def queue_stamps(*tensors: Tensor) -> Sequence[Any]:
    """Stamps of the present contents that wait only when compared, which a cache does not do for a new tensor."""
    return [*map(_Unread, tensors)] if _recording_witness() else C.queue_checksums(tensors)


def outside_of(tensor: Tensor) -> Hashable:
    """It costs nothing and changes with most writes, so it can prompt a checksum but never replace one."""
    return id(tensor), tensor.shape, None if tensor.is_inference() else version_of(tensor)


@dataclass(eq=False)
class _Unread:
    """Stands for a stamp while a CUDA graph is recorded, when nothing can be read."""

    tensor: Tensor


def _parts(stamp: Any) -> Sequence[Any]:
    return stamp if isinstance(stamp, (tuple, list)) else (stamp,)


@dataclass
class Tally:
    """Look-ups in all caches so far, for the profiler."""

    hits: int = 0
    misses: int = 0


tally = Tally()
_now = itertools.count().__next__


class Budget(NamedTuple):
    """What a cache keeps, dropping the least recently used first. A value's size is that of the stamped tensors."""

    variants: int  # Values for one owner.
    values: int
    times_largest: int = 32  # All sizes together.
    free_bytes: int = 16 << 20  # What all sizes together may always be.


@dataclass(slots=True)
class _Kept(Generic[T]):
    value: T
    stamp: Any
    size: int
    last_use: int
    hits: int = 0


class IdentityCache(Generic[T]):
    """Values made from an object. They go when the object dies or its stamp changes, and must not refer to it.

    A stamp is anything that can be compared, or a flat sequence of such. Threads share a cache without a lock, which a
    forked child could inherit closed: at worst two of them build the same value.
    """

    def __init__(self, budget: Budget | None = None) -> None:
        self._budget = budget
        self._owners: dict[int, tuple[weakref.ref[Any], dict[Hashable, _Kept[T]]]] = {}

    def holds(self, owner: Any, key: Hashable) -> bool:
        """Whether there is a value, stale or not."""
        return key in self._variants(owner)

    def get(self, owner: Any, stamp: Any, key: Hashable, build: Callable[[], T]) -> T:
        value = self.peek(owner, stamp, key)
        if value is None:
            tally.misses += 1
            self.put(owner, stamp, key, value := without_guesses(build))
        else:
            tally.hits += 1
        return value

    def peek(self, owner: Any, stamp: Any, key: Hashable) -> T | None:
        if witness := _recording_witness():
            return witness.peek(self, owner, stamp, key)
        return self._peek(owner, stamp, key)

    def put(self, owner: Any, stamp: Any, key: Hashable, value: T) -> None:
        if witness := _recording_witness():
            witness.put(self, owner, stamp, key, value)
        else:
            self._put(owner, stamp, key, value)

    def _peek(self, owner: Any, stamp: Any, key: Hashable) -> T | None:
        variants = self._variants(owner)
        if (kept := variants.get(key)) is None:
            return None
        if kept.hits >= HITS_BEFORE_GUESSING and (unchecked := guesses.stamps) is not None:
            unchecked.append((kept.stamp, stamp))
        elif kept.stamp != stamp:
            variants.pop(key, None)  # Before its successor is built, which needs the memory.
            return None
        kept.last_use, kept.hits = _now(), kept.hits + 1
        return kept.value

    def _put(self, owner: Any, stamp: Any, key: Hashable, value: T) -> None:
        if not (variants := self._variants(owner)):
            self._owners[id(owner)] = weakref.ref(owner, self._forgetter(id(owner))), variants
        variants[key] = _Kept(value, stamp, sum(getattr(part, "bytes", 0) for part in _parts(stamp)), _now())
        if self._budget is not None:
            self._trim(variants, self._budget)

    def _variants(self, owner: Any) -> dict[Hashable, _Kept[T]]:
        found = self._owners.get(id(owner))
        return found[1] if found is not None and found[0]() is owner else {}

    def _trim(self, newest: dict[Hashable, _Kept[T]], budget: Budget) -> None:
        if len(newest) > budget.variants:
            newest.pop(min([*newest.items()], key=lambda item: item[1].last_use)[0], None)
        uses = []
        for identity, (_, variants) in [*self._owners.items()]:
            uses += [(kept.last_use, kept.size, variants, key) for key, kept in [*variants.items()]]
            if not variants:
                self._owners.pop(identity, None)
        room = max([budget.free_bytes, *(budget.times_largest * use[1] for use in uses)])
        for count, (_, size, variants, key) in enumerate(sorted(uses, key=lambda use: -use[0])):
            room -= size
            if room < 0 or count >= budget.values:
                variants.pop(key, None)

    def _forgetter(self, identity: int) -> Callable[[Any], None]:
        cache = weakref.ref(self)  # No cycle, so that what a dead cache held is freed at once.

        def forget(_: Any) -> None:
            if (alive := cache()) is not None:
                alive._owners.pop(identity, None)

        return forget


class Witness:
    """Answers look-ups from what earlier calls cached while `gcnrt.capture` records, and notes what that relies on.

    Attributes:
        tensors: each with the `stamp_of` that it must have before every replay, the first included. A sparse matrix is
            listed as aliases of its parts, which nothing else keeps alive.
        values: what the recording reads, and so must keep alive.
    """

    def __init__(
        self, is_recording: Callable[[], bool], is_constant: Callable[[Tensor], bool], writes: Callable[[Tensor], Any]
    ) -> None:
        self.is_recording, self._is_constant, self._writes = is_recording, is_constant, writes
        self.tensors: list[tuple[Tensor, Hashable]] = []
        self.values: list[Any] = []
        # Each replay builds these afresh. They hold nothing until then, so they serve no one else.
        self._built: IdentityCache[Any] = IdentityCache()

    def peek(self, cache: IdentityCache[T], owner: Any, stamp: Any, key: Hashable) -> T | None:
        if (kept := cache._variants(owner).get(key)) is not None and self._relies_on(kept, stamp):
            return kept.value
        return self._built._peek(owner, self._within_step(stamp), (cache, key))

    def put(self, cache: IdentityCache[T], owner: Any, stamp: Any, key: Hashable, value: T) -> None:
        self._built._put(owner, self._within_step(stamp), (cache, key), value)

    def forget_built(self) -> None:
        """Their tensors must be dead before guards are made, which take a live one for an input of the step."""
        self._built = IdentityCache()

    def _within_step(self, stamp: Any) -> list[Any]:
        """A stamp that holds from one of the step's look-ups to the next."""
        with no_torch_function():  # These are not the step's own operations, which `capture` watches.
            return [
                (self._writes(x := part.tensor), x.data_ptr(), x.shape) if isinstance(part, _Unread) else part
                for part in _parts(stamp)
            ]

    def _relies_on(self, kept: _Kept[Any], stamp: Any) -> bool:
        """Whether the recording may use a cached value, which is then noted."""
        if len(_parts(stamp)) != len(_parts(kept.stamp)):
            return False
        pairs = [*zip(_parts(stamp), _parts(kept.stamp), strict=True)]
        with no_torch_function():
            if not all(self._is_constant(new.tensor) if isinstance(new, _Unread) else new == old for new, old in pairs):
                return False
        self.values.append(kept.value)
        for tensor, old in [(new.tensor, old) for new, old in pairs if isinstance(new, _Unread)]:
            expected = old.read() if isinstance(old, C.QueuedChecksum) else old
            if not any(each is tensor and known == expected for each, known in self.tensors):
                self.tensors.append((tensor, expected))
        return True


_witness: Witness | None = None  # For the whole process, because a backward pass runs on autograd's own threads.


def is_witnessed() -> bool:
    return _witness is not None


def _recording_witness() -> Witness | None:
    witness = _witness
    return witness if witness is not None and witness.is_recording() else None


@contextmanager
def witnessing(
    is_recording: Callable[[], bool], is_constant: Callable[[Tensor], bool], writes: Callable[[Tensor], Any]
) -> Iterator[Witness]:
    """What is made of a tensor that is not constant is built in the recording, and again after each of its `writes`."""
    global _witness
    witness = _witness = Witness(is_recording, is_constant, writes)
    try:
        yield witness
    finally:
        _witness = None
        witness.forget_built()
