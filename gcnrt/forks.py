"""Locks that a forked child can take, although it lacks the thread that held them. csrc/torch/fork.h does C++'s."""

import os
import threading
from contextlib import AbstractContextManager
from typing import Any

PATIENCE_SECONDS = 5.0  # The holder may be running a user's function that waits for the forking thread.


def lock(made: Any = None) -> AbstractContextManager[Any]:
    """A re-entrant lock, by default a new one, that lasts. A fork waits for it, so that no work is half done."""
    made = made or threading.RLock()
    forker = threading.local()

    def before() -> None:
        forker.holds = made.acquire(timeout=PATIENCE_SECONDS)

    def in_parent() -> None:
        if vars(forker).pop("holds", False):
            made.release()

    def in_child() -> None:
        if vars(forker).pop("holds", False):
            made.release()
        else:
            made._at_fork_reinit()

    os.register_at_fork(before=before, after_in_parent=in_parent, after_in_child=in_child)
    return made
