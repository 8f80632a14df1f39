"""A step whose model is compiled. The model replays its own passes, and the optimiser is replayed apart.

Its Python runs on every call, so it need not repeat, and its batches may have any size.
"""

import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from torch.optim import Optimizer

from gcnrt._compat import COMPILED_CALL, last_step_hook
from gcnrt.recording import optimizers
from gcnrt.recording.replayed_optimizer import ReplayedOptimizer
from gcnrt.recording.watch import Watch
from gcnrt.replay.cuda import Cuda

# Made by a step's operations. The GPU does so much, uncompiled, in less time than the host takes for a step in parts.
MOST_UNCOMPILED_BYTES = 128 << 20


def has_compiled_model(watch: Watch) -> bool:
    return any(getattr(vars(module).get(COMPILED_CALL), "replays", False) for module in watch.modules.values())


class InParts(threading.local):
    """An optimiser's options are changed only while it steps, so that a checkpoint holds the user's."""

    _gcnrt_opaque = True

    def __init__(self, backend: Cuda) -> None:
        self._backend = backend
        self.optimizers = weakref.WeakKeyDictionary[Optimizer, ReplayedOptimizer]()
        self._exits: ExitStack | None = None

    def add(self, optimizer: Optimizer) -> None:
        if optimizer not in self.optimizers and optimizers.is_torchs(optimizer):
            self.optimizers[optimizer] = ReplayedOptimizer(self._backend)
            optimizer.register_step_pre_hook(self._take_over)  # By then the GPU is busy with the backward pass.

    def run(self, step: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        outer = self._exits
        try:
            with ExitStack() as self._exits:
                return step(*args, **kwargs)
        finally:
            self._exits = outer

    def _take_over(self, optimizer: Optimizer, args: Any, kwargs: Any) -> Any:
        """A closure, a later hook and a GradScaler all act within the step, which then runs as it is."""
        if self._exits is None or (replayed := self.optimizers.get(optimizer)) is None:
            return None
        optimizers.make_capturable(optimizer, self._backend.holds, self._exits)
        is_alone = len(args) == 1 and not kwargs and last_step_hook(optimizer) == self._take_over
        if is_alone and not hasattr(optimizer, "found_inf") and (idle := replayed.step(optimizer)) is not None:
            return (idle,), {}
        return None
