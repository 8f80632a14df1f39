"""The sizes to which calls are padded. They follow the calls that were seen, so no loader need announce any."""

from collections.abc import Sequence

from gcnrt import _dynamo
from gcnrt.replay.plan import Plan, Sizes

# Over the largest of the calls that a recording is made for, as a share of it. Between these bounds it is their range,
# with which three calls give a size that holds about 99 in 100.
_LEAST_HEADROOM, _MOST_HEADROOM = 0.04, 0.25
_TIGHT_HEADROOM = 0.015  # Where a larger recording takes the calls that do not fit.
_ALIGNMENT = 8  # GEMMs and guards tell a multiple of it from other sizes.
_DEGREE_SLACK, _LEAST_DEGREE = 4, 32  # A padding node has at most so many times the mean degree, or so many edges.
_MOST_GROWTHS = 64


class Capacities:
    """`padded` are the places of the symbols that may be padded."""

    def __init__(self, plan: Plan, padded: set[int]) -> None:
        self._plan, self.padded = plan, padded
        self._fixed = [at for at in range(len(plan.symbols)) if at not in padded]
        self._equals = _dynamo.formula(plan.symbols, [*plan.equals.values()])
        # For each side of a Graph on which padding edges must have padding nodes: its place, and its symbols'.
        self._sides = [
            (at, side, places)
            for at, each in enumerate(plan.edge_lists)
            for side in (0, 1)
            if (places := plan.places_in(each.counts[side]) & padded)
        ]

    def are_alike(self, sizes: Sizes, others: Sizes) -> bool:
        """Whether one recording could serve both, and waste little."""
        if any(sizes[at] != others[at] for at in self._fixed):
            return False
        return self.use(min(sizes, others, key=self._work), tuple(map(max, sizes, others))) >= 0.6

    def use(self, sizes: Sizes, capacity: Sizes) -> float:
        """The share of a replay's work that is real."""
        return self._work(sizes) / self._work(capacity)

    def holds(self, capacity: Sizes, sizes: Sizes) -> bool:
        if any(map(int.__gt__, sizes, capacity)) or any(sizes[at] != capacity[at] for at in self._fixed):
            return False
        return not self._crowded(capacity, sizes)

    def choose(self, calls: Sequence[Sizes], is_tight: bool) -> Sizes | None:
        """For calls that are alike. It holds the last, and those before as far as the guards let it."""
        capacity = calls[-1]
        for at in self.padded:
            least, most = min(each[at] for each in calls), max(each[at] for each in calls)
            if least != most:
                headroom = min(max(most - least, most * _LEAST_HEADROOM), most * _MOST_HEADROOM)
                headroom = most * _TIGHT_HEADROOM if is_tight else headroom
                capacity = self._raised(capacity, at, most + int(headroom) + 1, most)
        for _ in range(_MOST_GROWTHS):
            held = [each for each in calls if not any(map(int.__gt__, each, capacity))]
            for at in (crowded := set().union(*(self._crowded(capacity, each) for each in held))):
                capacity = self._raised(capacity, at, capacity[at] + capacity[at] // 32 + 1)
            if not crowded:
                break
        return capacity if self.holds(capacity, calls[-1]) else None

    def _work(self, sizes: Sizes) -> int:
        return self._plan.work_at(*sizes)

    def _crowded(self, capacity: Sizes, sizes: Sizes) -> set[int]:
        """The symbols that leave too few padding nodes for the padding edges, so that a row would be wrong or slow."""
        padded, real, found = self._plan.counts_at(*capacity), self._plan.counts_at(*sizes), set[int]()
        for at, side, places in self._sides:
            degree = max(_LEAST_DEGREE, _DEGREE_SLACK * padded[at][2] // padded[at][side])
            if padded[at][2] - real[at][2] > (padded[at][side] - real[at][side]) * degree:
                found |= places
        return found

    def _raised(self, capacity: Sizes, at: int, wanted: int, *others: int) -> Sizes:
        """With the first value for this symbol that the compiled code is right for, if any."""
        start = wanted + (-wanted % _ALIGNMENT if wanted > 8 * _ALIGNMENT else 0)
        for value in (*range(start, start + _ALIGNMENT), *others):
            sizes = [*capacity[:at], value, *capacity[at + 1 :]]
            for place, equal in zip(self._plan.equals, self._equals(*sizes), strict=True):
                sizes[place] = equal
            if all(self._plan.guards_at(*sizes)):
                return tuple(sizes)
        return capacity
