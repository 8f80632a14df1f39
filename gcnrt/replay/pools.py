"""The memory that recordings share.

All that a recording keeps there is dead once its backward pass is over, or once there can be none. Until then the pool
is leased, and another forward pass takes the next pool.
"""

import threading
import weakref
from typing import Any

import torch

from gcnrt.replay import cuda

MOST_POOLS = 8  # For each stream. With more forward passes waiting for their backward passes, the next runs plainly.


class Pool:
    """It lives as long as its recordings."""

    def __init__(self, stream: Any) -> None:
        self.stream, self.handle = stream, cuda.backend.new_pool()
        self.anchor: Any = None  # torch forgets a pool with its last CUDA graph, so the first is kept.
        self.recordings: weakref.WeakSet[Any] = weakref.WeakSet()  # Those that use `handle`.
        self.lock = threading.Lock()

    def renew(self) -> None:
        """Earlier recordings keep their memory. After one has failed, torch refuses its pool to all others."""
        self.recordings.clear()
        self.handle, self.anchor = cuda.backend.new_pool(), None

    def lease(self) -> "Lease | None":
        return Lease(self) if self.lock.acquire(blocking=False) else None


class Lease:
    """It ends when the last reference to it goes, at the latest."""

    def __init__(self, pool: Pool) -> None:
        self.pool: Pool | None = pool

    def end(self) -> None:
        if (pool := self.pool) is not None:
            self.pool = None
            pool.lock.release()

    __del__ = end


_pools: "weakref.WeakValueDictionary[tuple[Any, int], Pool]" = weakref.WeakValueDictionary()


def first_free(device: torch.device) -> Lease | None:
    """A pool serves one stream, whose order keeps one replay from overwriting what another has yet to read."""
    stream = cuda.backend.current_stream(device)
    for number in range(MOST_POOLS):
        pool = _pools.get((stream, number)) or _pools.setdefault((stream, number), Pool(stream))
        if (lease := pool.lease()) is not None:
            return lease
    return None
