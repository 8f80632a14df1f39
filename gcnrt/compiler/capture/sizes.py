"""The made-up counts that functions are traced with."""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

# Above the numbers that people write in reshapes, and low enough for a loop over the mailbox to end soon.
SMALL = 1019
# Later traces, with counts above those that people compare with, show up any count that leaked into Python.
MEDIUM = 30_000  # Finds a list or a loop as long as a count, which at the next size would take minutes.
LARGE = 100_000_000
TINY = 2  # The last, if a count was taken as a plain int. At 1, `squeeze()` would drop the rows.


class Sizes(NamedTuple):
    """Primes that divide no real dimension, so that a shape shows which of its dimensions are rows."""

    edges: int
    nodes: int
    degree: int

    @classmethod
    def above(cls, least: int, avoid: Iterable[int]) -> "Sizes":
        real = {size for size in avoid if size}
        primes = (n for n in itertools.count(least) if all(n % d for d in range(2, math.isqrt(n) + 1)))
        return cls(*itertools.islice((prime for prime in primes if all(size % prime for size in real)), 3))

    def divide(self, size: int) -> bool:
        return size != 0 and any(size % count == 0 for count in self)
