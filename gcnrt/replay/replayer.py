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
from gcnrt.replay.history import History
from gcnrt.replay.passes import Unreplayable
from gcnrt.replay.plan import Plan, Sizes, Verdict
from gcnrt.replay.recording import Recording

MOST_KEPT, MOST_MADE = 8, 32  # Recordings of one graph: at a time, and ever.
_LEAST_USE = 0.35  # Of a recording's work that must be real for a call to be replayed on it.
_GOOD_USE = 0.7  # Below it a call counts towards a smaller recording, while there are few.
_recording = threading.Lock()


class Replayer:
    """It is called as the graph is.

    Attributes:
        fallback_reason: why it is no longer replayed at all, as a clause.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, self._device, self._history = plan, plan.no_slack.device, History(plan)
        self._verdict: Verdict | None = None  # The first call brings it.
        self._kept: list[Recording] = []  # The one that was used last is first.
        self.fallback_reason: str | None = None
        self.calls = self.replays = self.recordings = 0

    def __call__(self, *args: Any) -> Sequence[Any]:
        plan = self._plan
        self.calls += 1
        if self._verdict is None or self.fallback_reason is not None or not _may_replay(self._device):
            return self._launch(args, plan.look_up(*args))
        sizes = plan.sizes_of(args)
        # The cache of Graphs is asked first only if it is likely to know them, since it builds those that it does not.
        expects_known = self._history.has_seen_edges(args)
        if not expects_known and (results := self._replay_padded(args, sizes)) is not None:
            return results
        lists = plan.look_up(*args)
        results = self._replay_any([each for each in self._kept if _is_for(each, sizes, lists)], args, sizes)
        if results is None and self._record(args, sizes, lists, is_served=False):
            return self._replay_any(self._kept[:1], args, sizes) or self._launch(args, lists)
        if results is None and expects_known:
            results = self._replay_padded(args, sizes)
        return self._launch(args, lists) if results is None else results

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
            self._history.note(args, self._plan.sizes_of(args), lists)
        return results

    def _replay_padded(self, args: Sequence[Any], sizes: Sizes) -> list[Any] | None:
        capacities = self._capacities
        fitting = [each for each in self._kept if each.lists is None and capacities.holds(each.capacity, sizes)]
        uses = {each: use for each in fitting if (use := capacities.use(sizes, each.capacity)) >= _LEAST_USE}
        if uses and max(uses.values()) < _GOOD_USE and len(self._kept) < MOST_KEPT // 2:
            if self._record(args, sizes, None, is_served=True):
                return self._replay_any(self._kept[:1], args, sizes)
        return self._replay_any(sorted(uses, key=uses.__getitem__, reverse=True), args, sizes)

    def _replay_any(self, recordings: list[Recording], args: Sequence[Any], sizes: Sizes) -> list[Any] | None:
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

    def _record(self, args: Sequence[Any], sizes: Sizes, lists: Sequence[Tensor] | None, is_served: bool) -> bool:
        """Notes a call that no recording serves well, and makes one if such calls recur. It is then the first kept."""
        if self.recordings >= MOST_MADE or not _recording.acquire(blocking=False):
            return False
        try:
            self._history.note(args, sizes, lists)
            if (wish := self._history.wish(self._capacities)) is None or is_profiling() or not cuda.backend.is_alone():
                return False
            if (lease := pools.first_free(self._device)) is None or lease.pool is None:
                return False
            if is_served:
                self._plan.look_up(*args)  # It checks the indices, which the warm-up follows.
            self.recordings += 1
            recording = self._recording(args, lease.pool, wish, lists if wish.is_exact else None)
            lease.end()
            if recording is not None:
                self._history.note_served(wish, recording)
                self._kept = [recording, *self._kept[: MOST_KEPT - 1]]
            return recording is not None
        finally:
            _recording.release()

    def _recording(self, args: Sequence[Any], pool: pools.Pool, wish: Any, lists: Any) -> Recording | None:
        try:
            return Recording(self._plan, pool, args, wish.capacity, wish.copied, lists)
        except IndexError:  # It may be that of an earlier call, which no other would raise again.
            raise
        except Unreplayable as error:
            self.fallback_reason = str(error)
        except Exception as error:
            self.fallback_reason = f"recording it raised {type(error).__name__}: {str(error).partition(chr(10))[0]}"
        self._kept = []
        return None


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
