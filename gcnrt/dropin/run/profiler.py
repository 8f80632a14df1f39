"""`gcnrt run --profile`: records a few steps of a script that does not say where its steps are."""

from typing import Any

import torch

from gcnrt._compat import is_in_backward, is_profiling
from gcnrt.profiling import Profile, profile

WARM_UP_STEPS, STEPS = 3, 10
MOST_CALLS = 200  # In one recording, of any model. The next step may never come.


class Profiler:
    """A step lasts from one call of the leading model to its next of the same kind.

    The first model to be called leads, until one trains, or until it is compiled. Each leader's first steps are
    recorded in case there are no more, and then the steps that follow. The latest recording is kept.
    """

    def __init__(self) -> None:
        self._leader: Any = None
        self._kind = False, False  # Whether its calls have gradients, and are compiled.
        self._steps = self._calls = 0
        self._open: Profile | None = None
        self._latest: Profile | None = None

    def note_call(self, model: Any, is_compiled: bool) -> None:
        if is_in_backward():  # A checkpoint is being recomputed.
            return
        kind = torch.is_grad_enabled(), is_compiled
        if self._leader is None or kind > self._kind:
            self._leader, self._kind, self._steps = model, kind, 0
        self._calls += 1
        if model is self._leader and kind == self._kind:
            self._begin_step()
        elif self._calls > MOST_CALLS:
            self.finish()

    def finish(self) -> Profile | None:
        if self._open is not None:
            self._latest, self._open = self._open, None
            self._latest.__exit__(None, None, None)
        return self._latest

    def _begin_step(self) -> None:
        if self._steps in (0, WARM_UP_STEPS, WARM_UP_STEPS + STEPS):
            self.finish()
        is_compiling = self._steps == 0 and self._kind[1] and self._latest is not None  # Too long to record.
        if self._steps in (0, WARM_UP_STEPS) and not is_compiling and not is_profiling():
            self._open, self._calls = profile().__enter__(), 0
        if self._open is not None:
            self._open.step()
        self._steps += 1
