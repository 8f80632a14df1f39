"""Caches that find a value by a tensor's identity and check it by its contents (csrc/torch/cache.h)."""

import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch import Tensor

from gcnrt._compat import no_torch_function, version_or_none
from gcnrt._native import C

IdentityCache = C.IdentityCache
queue_stamps, stamps_of, tally = C.queue_stamps, C.stamps_of, C.tally
Stamps = Sequence[Any]  # What `queue_stamps` gives: a C.Stamp for each tensor or, in a recording, the tensor itself.


def stamp_of(tensor: Tensor) -> int:
    """A checksum of a dense tensor's values, shape, type and device. On a GPU it waits for the current stream."""
    return stamps_of([tensor])[0]


def outside_of(tensor: Tensor) -> Hashable:
    """It costs nothing and changes with most writes, so it can prompt a checksum but never replace one."""
    return id(tensor), tensor.shape, version_or_none(tensor)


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
        self.tensors: list[tuple[Tensor, int]] = []
        self.values: list[Any] = []
        # Each replay builds these afresh. They hold nothing until then, so they serve no one else.
        self.built: dict[Hashable, tuple[weakref.ref[Any], list[Any], Any]] = {}

    def peek(self, cache: C.IdentityCache[Any], owner: Any, tensors: Sequence[Tensor], key: Hashable) -> Any:
        if (kept := cache.unchecked(owner, key)) is not None and self._relies_on(*kept, tensors):
            return kept[0]
        if (built := self.built.get((cache, id(owner), key))) is None:
            return None
        reference, versions, value = built
        return value if reference() is owner and versions == self._versions(tensors) else None

    def put(
        self, cache: C.IdentityCache[Any], owner: Any, tensors: Sequence[Tensor], key: Hashable, value: Any
    ) -> None:
        self.built[cache, id(owner), key] = weakref.ref(owner), self._versions(tensors), value

    def _versions(self, tensors: Sequence[Tensor]) -> list[Any]:
        """Stand for stamps from one of the step's look-ups to the next."""
        with no_torch_function():  # These are not the step's own operations, which `capture` watches.
            return [(self._writes(each), each.data_ptr(), each.shape) for each in tensors]

    def _relies_on(self, value: Any, stamps: Sequence[C.Stamp], tensors: Sequence[Tensor]) -> bool:
        """Whether the recording may use a cached value, which is then noted."""
        with no_torch_function():
            if len(stamps) != len(tensors) or not all(map(self._is_constant, tensors)):
                return False
        self.values.append(value)
        for tensor, stamp in zip(tensors, [each.read() for each in stamps], strict=True):
            if not any(each is tensor and known == stamp for each, known in self.tensors):
                self.tensors.append((tensor, stamp))
        return True


@contextmanager
def witnessing(
    is_recording: Callable[[], bool], is_constant: Callable[[Tensor], bool], writes: Callable[[Tensor], Any]
) -> Iterator[Witness]:
    """What is made of a tensor that is not constant is built in the recording, and again after each of its `writes`."""
    witness = Witness(is_recording, is_constant, writes)
    try:
        C.set_witness(witness)
        yield witness
    finally:
        C.set_witness(None)
        witness.built.clear()  # Before guards are made, which take a live tensor for an input of the step.
