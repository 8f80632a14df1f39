"""The latest calls that no recording served, and the recording that they ask for. It keeps no tensor alive."""

import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from gcnrt._compat import version_or_none
from gcnrt.replay.capacities import Capacities
from gcnrt.replay.plan import Plan, Sizes

_CALLS_TO_RECORD = 3  # A recording costs what five or ten calls do, so a call that comes once or twice gets none.
_REMEMBERED_CALLS, _REMEMBERED_EDGES = 12, 4  # The latter as for training, validation and test graphs.
References = list["weakref.ref[Tensor]"]


class Call(NamedTuple):
    sizes: Sizes
    tensors: dict[int, "weakref.ref[Tensor]"]
    lists: References | None  # None if its Graphs were not looked up.


class Wish(NamedTuple):
    """See `Recording`."""

    capacity: Sizes
    copied: set[int]
    is_exact: bool
    calls: list[Call]


class History:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._calls = plan, deque[Call](maxlen=_REMEMBERED_CALLS)
        self._edges = deque[tuple[References, list[int | None]]](maxlen=_REMEMBERED_EDGES)
        self._changing = set[int]()  # The inputs that have been another tensor than a recording read.
        self._steady: weakref.WeakKeyDictionary[Any, Call] = weakref.WeakKeyDictionary()

    def has_seen_edges(self, args: Sequence[Any]) -> bool:
        """A guess at whether the Graphs are those of a recent call."""
        tensors = [args[at] for at in self._plan.edge_inputs]
        if not tensors:
            return False
        versions = [*map(version_or_none, tensors)]
        if any(old == versions and _are(references, tensors) for references, old in tuple(self._edges)):
            return True
        self._edges.append(([*map(weakref.ref, tensors)], versions))
        return False

    def note(self, args: Sequence[Any], sizes: Sizes, lists: Sequence[Tensor] | None) -> None:
        tensors = {at: weakref.ref(args[at]) for at in self._plan.tensors}
        self._calls.append(Call(sizes, tensors, None if lists is None else [*map(weakref.ref, lists)]))

    def wish(self, capacities: Capacities, is_tight: bool) -> Wish | None:
        """For the last call. If it has come before, it keeps its sizes and its Graphs, with their tuned plans."""
        plan, last = self._plan, self._calls[-1]
        if len(same := [each for each in self._calls if _is_repeat(each, last)]) >= _CALLS_TO_RECORD:
            return Wish(last.sizes, self._copied(same), True, same) if plan.is_host_bound(last.sizes, False) else None
        alike = [each for each in self._calls if capacities.are_alike(each.sizes, last.sizes)]
        distinct = [each for at, each in enumerate(alike) if not any(_is_repeat(each, old) for old in alike[:at])]
        if len(distinct) < _CALLS_TO_RECORD:
            return None
        capacity = capacities.choose([each.sizes for each in alike], is_tight)
        if capacity is None or not plan.is_host_bound(capacity, capacity != last.sizes):
            return None
        real, padded = plan.inputs_at(*last.sizes), plan.inputs_at(*capacity)
        return Wish(capacity, self._copied(alike) | {at for at in plan.tensors if real[at] != padded[at]}, False, alike)

    def note_served(self, wish: Wish, recording: Any) -> None:
        self._steady[recording] = wish.calls[-1]
        self.forget(wish)

    def forget(self, wish: Wish) -> None:
        served = {*map(id, wish.calls)}
        self._calls = deque((each for each in self._calls if id(each) not in served), _REMEMBERED_CALLS)

    def note_moved(self, args: Sequence[Any], moved: list[int], recording: Any) -> None:
        """A parameter that got other memory is still read where it lies."""
        tensors = self._steady[recording].tensors
        self._changing.update(at for at in moved if tensors[at]() is not args[at])

    def _copied(self, calls: list[Call]) -> set[int]:
        last = calls[-1].tensors
        return self._changing | {at for at in last if any(each.tensors[at]() is not last[at]() for each in calls)}


def _are(references: References, tensors: Sequence[Tensor | None]) -> bool:
    return all(each is not None and old() is each for old, each in zip(references, tensors, strict=True))


def _is_repeat(call: Call, other: Call) -> bool:
    if call.sizes != other.sizes or call.lists is None or other.lists is None:
        return call is other
    return call is other or _are(call.lists, [each() for each in other.lists])
