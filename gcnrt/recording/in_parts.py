"""A step whose model is compiled. The model replays its own passes, and the optimiser takes two launches.

Its Python runs on every call, so it need not repeat, and its batches may have any size.
"""

import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from torch import Tensor
from torch.optim import Optimizer

from gcnrt._compat import COMPILED_CALL
from gcnrt.recording import optimizers
from gcnrt.recording.watch import Watch

# Made by a step's operations. The GPU does so much, uncompiled, in less time than the host takes for a step in parts.
MOST_UNCOMPILED_BYTES = 128 << 20


def has_compiled_model(watch: Watch) -> bool:
    return any(getattr(vars(module).get(COMPILED_CALL), "replays", False) for module in watch.modules.values())


class InParts(threading.local):
    """An optimiser's options are changed only while the step runs, so that a checkpoint holds the user's."""

    _gcnrt_opaque = True

    def __init__(self, is_on_device: Callable[[Tensor], bool]) -> None:
        self._is_on_device, self._hooked = is_on_device, weakref.WeakSet[Optimizer]()
        self._exits: ExitStack | None = None

    def add(self, optimizer: Optimizer) -> None:
        if optimizer not in self._hooked:
            self._hooked.add(optimizer)
            optimizer.register_step_pre_hook(self._fuse)  # By then the GPU is busy with the backward pass.

    def run(self, step: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        outer = self._exits
        try:
            with ExitStack() as self._exits:
                return step(*args, **kwargs)
        finally:
            self._exits = outer

    def _fuse(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        if self._exits is not None and optimizers.is_fusable(optimizer):
            self._exits.callback(optimizers.make_capturable(optimizer, self._is_on_device))
