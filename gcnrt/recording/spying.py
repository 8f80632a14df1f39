"""Notices calls of the few functions that matter to `capture` and have no hook."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def spy_on(owner: Any, name: str, report: Callable[[], None]) -> Iterator[None]:
    """Within the block, calls `report` before each call that this thread makes of `owner.name`."""
    original, thread = getattr(owner, name), threading.get_ident()

    @functools.wraps(original)
    def spy(*args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() == thread:
            report()
        return original(*args, **kwargs)

    setattr(owner, name, spy)
    try:
        yield
    finally:
        setattr(owner, name, original)
