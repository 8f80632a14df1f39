"""Decides, call by call, whether a compiled graph is replayed, recorded or launched kernel by kernel."""

import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import has_saving_hooks, is_in_backward, is_profiling
from gcnrt.modes import is_eager
from gcnrt.replay import cuda, pools
from gcnrt.replay.capacities import Capacities
from gcnrt.replay.function import replay
from gcnrt.replay.history import History, Wish
from gcnrt.replay.passes import Unreplayable
from gcnrt.replay.plan import Plan, Sizes, Verdict
from gcnrt.replay.recording import Recording

MOST_KEPT, MOST_MADE = 8, 32  # Recordings of one graph: at a time, and ever.
_FEW = 6  # Recordings. The others are left for calls that none holds.
_LEAST_USE = 0.35  # Of a recording's work that must be real for a call to be replayed on it.
_GOOD_USE = 0.94  # Below it a call counts towards a smaller recording, while there are few.
_WORTHWHILE = 0.96  # That one must do less than this share of the work.


class Replayer:
    """It is called as the graph is.

    Attributes:
        fallback_reason: why it is no longer replayed at all, as a clause.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, self._device, self._history = plan, plan.no_slack.device, History(plan)
        self._verdict: Verdict | None = None  # The first call brings it.
        self._kept: list[Recording] = []  # The one that was used last is first.
        self._noting = threading.Lock()
        self.fallback_reason: str | None = None
        self.calls = self.replays = self.recordings = 0

    def __call__(self, *args: Any) -> Sequence[Any]:
        plan = self._plan
        self.calls += is_eager()
        if self._verdict is None or self.fallback_reason is not None or not _may_replay(self._device):
            return self._launch(args, plan.look_up(*args))
        sizes = plan.sizes_of(args)
        exact = [each for each in self._kept if each.lists is not None and each.capacity == sizes]
        # The cache of Graphs builds those that it does not know, so for new edges a recording's own build comes first.
        expects_known = self._history.has_seen_edges(args)
        if exact and (expects_known or not plan.edge_inputs):
            stamps = plan.stamps_of(args)
            if results := self._replay([each for each in exact if each.stamps == stamps], args, sizes):
                return results
        if not expects_known and (results := self._replay_padded(args, sizes)):
            return results
        lists = plan.look_up(*args)
        if results := self._replay([each for each in self._kept if _is_for(each, sizes, lists)], args, sizes):
            return results
        wish = self._wish(args, sizes, lists)
        if wish is not None and wish.is_exact:
            return self._record(wish, args, sizes, lists) or self._launch(args, lists)
        results = self._replay(self._fitting(sizes), args, sizes) if expects_known else None
        return results or self._record(wish, args, sizes, None) or self._launch(args, lists)

    def details(self) -> list[str]:
        """For `gcnrt.report`."""
        if self.fallback_reason is not None:
            return [f"Not replayed, because {self.fallback_reason}"]
        lines = [f"Replayed {self.replays} of {self.calls} calls, from {self.recordings} recordings"] * bool(
            self.replays
        )
        refusals = self._verdict.refusals if self._verdict else ()
        return [*lines, *(f"Not padded for {self._plan.names[at]}, because of {what}" for at, what in refusals)]

    def _launch(self, args: Sequence[Any], lists: Sequence[Tensor]) -> Sequence[Any]:
        no_slack = self._plan.no_slack if is_eager() else torch.zeros_like(self._plan.no_slack)
        *results, verdict = self._plan.compiled(*args, *lists, no_slack)
        if self._verdict is None and is_eager():
            verdict = Verdict.decoded(verdict)
            self._capacities = Capacities(self._plan, self._plan.paddable - {at for at, _ in verdict.refusals})
            self._verdict, self.fallback_reason = verdict, verdict.fallback_reason
            self._history.has_seen_edges(args)
            self._wish(args, self._plan.sizes_of(args), lists)
        return results

    def _fitting(self, sizes: Sizes) -> list[Recording]:
        """Those that build their own Graphs, from the smallest up."""
        capacities = self._capacities
        holding = [each for each in self._kept if each.lists is None and capacities.holds(each.capacity, sizes)]
        uses = {each: use for each in holding if (use := capacities.use(sizes, each.capacity)) >= _LEAST_USE}
        return sorted(uses, key=uses.__getitem__, reverse=True)

    def _replay_padded(self, args: Sequence[Any], sizes: Sizes) -> list[Any] | None:
        fitting, use = self._fitting(sizes), self._capacities.use
        if fitting and len(self._kept) < _FEW and use(sizes, fitting[0].capacity) < _GOOD_USE:
            wish = self._wish(args, sizes, None, is_tight=True)
            if wish is not None and use(wish.capacity, fitting[0].capacity) < _WORTHWHILE:
                self._plan.look_up(*args)  # It checks the indices, which the warm-up follows.
                if results := self._record(wish, args, sizes, None):
                    return results
            elif wish is not None:
                with self._noting:
                    self._history.forget(wish)
        return self._replay(fitting, args, sizes)

    def _replay(self, recordings: list[Recording], args: Sequence[Any], sizes: Sizes) -> list[Any] | None:
        """None if no recording serves, or if an index is bad: the look-up then raises the error that names it."""
        assert self._verdict is not None
        for recording in recordings:
            if recording.pool.stream != cuda.backend.current_stream(self._device):
                continue
            if moved := recording.moved(args):
                self._history.note_moved(args, moved, recording)
                self._kept = [each for each in self._kept if each is not recording]
            elif (lease := recording.pool.lease()) is not None:
                if not recording.load(args, sizes):
                    return None
                self.replays += 1
                self._kept = [recording, *(each for each in self._kept if each is not recording)]
                return replay(recording, lease, args, [*self._plan.results_at(*sizes)], self._verdict.checks_late)
        return None

    def _wish(
        self, args: Sequence[Any], sizes: Sizes, lists: Sequence[Tensor] | None, is_tight: bool = False
    ) -> Wish | None:
        """Notes a call that no recording serves well."""
        if self.recordings >= MOST_MADE:
            return None
        with self._noting:
            self._history.note(args, sizes, lists)
            return self._history.wish(self._capacities, is_tight)

    def _record(
        self, wish: Wish | None, args: Sequence[Any], sizes: Sizes, lists: Sequence[Tensor] | None
    ) -> list[Any] | None:
        """And replays. While this thread is alone, no other records either."""
        if wish is None or is_profiling() or not cuda.backend.is_alone():
            return None
        if (lease := pools.first_free(self._device)) is None or (pool := lease.pool) is None:
            return None
        self.recordings += 1
        self._make_room(pool, wish)
        try:
            recording = Recording(self._plan, pool, args, wish.capacity, wish.copied, lists)
        except Exception as error:
            pool.renew()
            if isinstance(error, IndexError):  # It may be that of an earlier call, which no other would raise again.
                raise
            summary = f"recording it raised {type(error).__name__}: {str(error).partition(chr(10))[0]}"
            self.fallback_reason, self._kept = str(error) if isinstance(error, Unreplayable) else summary, []
            return None
        finally:
            lease.end()
        self._history.note_served(wish, recording)
        self._kept = [recording, *self._kept[: MOST_KEPT - 1]]
        return self._replay([recording], args, sizes)

    def _make_room(self, pool: pools.Pool, wish: Wish) -> None:
        """A pool's blocks serve smaller recordings but no larger one, so it starts afresh if that frees them all."""
        outgrown = [each for each in self._kept if each.lists is None and each.pool is pool and not wish.is_exact]
        outgrown = [each for each in outgrown if self._is_within(each, wish.capacity)]
        if outgrown and len(outgrown) == len(pool.recordings):
            self._kept = [each for each in self._kept if each not in outgrown]
            pool.renew()

    def _is_within(self, recording: Recording, capacity: Sizes) -> bool:
        capacities = self._capacities
        return capacities.are_alike(recording.capacity, capacity) and capacities.use(recording.capacity, capacity) < 1


def _is_for(recording: Recording, sizes: Sizes, lists: Sequence[Tensor]) -> bool:
    own = recording.lists
    return own is not None and recording.capacity == sizes and all(a is b for a, b in zip(own, lists, strict=True))


def _may_replay(device: torch.device) -> bool:
    """Hooks on what is saved, as a checkpoint has, must see it. Padding changes the order of sums."""
    if not is_eager() or has_saving_hooks() or is_in_backward():
        return False
    if torch.are_deterministic_algorithms_enabled() or torch.is_anomaly_enabled():
        return False
    return cuda.backend.is_ready() and cuda.backend.current_device() == device
