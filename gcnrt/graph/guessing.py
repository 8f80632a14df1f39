"""Queues a layer's kernels behind the checksum of its edges, so that the GPU has work while the host waits for that.

On an H100 this about halves what the check costs a step of the GCNs in docs/performance.md.
"""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from gcnrt._compat import saved_tensor_hooks

T = TypeVar("T")

HITS_BEFORE_GUESSING = 8  # Of one cached value. So at most one call in nine is repeated, however often edges change.


class _Guesses(threading.local):
    stamps: list[tuple[Any, Any]] | None = None  # (cached, present) pairs taken to be equal. None unless allowed.


guesses = _Guesses()


def ahead_of_checks(run: Callable[..., T], *args: Any) -> T:
    """run(*args) on cached graphs that are checked afterwards, and again if one was stale. It must have no effects."""
    if guesses.stamps is not None or saved_tensor_hooks(True) is not None:  # A checkpoint counts what is saved.
        return run(*args)
    stamps = guesses.stamps = []
    try:
        result = run(*args)
        if _were_right(stamps):
            return result
        del result
    except Exception:
        if _were_right(stamps):
            raise
    finally:
        guesses.stamps = None
    return run(*args)


def _were_right(stamps: list[tuple[Any, Any]]) -> bool:
    return all(cached == present for cached, present in stamps)


def without_guesses(build: Callable[[], T]) -> T:
    """For what a cache will keep, which must not be made of a stale value."""
    stamps, guesses.stamps = guesses.stamps, None
    try:
        return build()
    finally:
        guesses.stamps = stamps
