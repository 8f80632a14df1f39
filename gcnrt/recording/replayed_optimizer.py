"""An optimiser's step as a CUDA graph of its own, for a training step that is not recorded whole."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from gcnrt._compat import increment_versions, is_profiling, unhooked_step
from gcnrt._native import C
from gcnrt.replay.cuda import Cuda

_STEPS_TO_RECORD = 3  # With the same settings. A rate that changes on every step is never recorded.
_MOST_RECORDINGS = 32
_MOST_BYTES = 64 << 20  # Of gradients, which a recording holds twice. More keep the GPU busy for longer than the host.


class ReplayedOptimizer:
    """For one of torch's own, whose step reads nothing but its groups, its state and the gradients.

    Attributes:
        replays: how many steps were replayed.
    """

    def __init__(self, backend: Cuda) -> None:
        self.replays = self._recordings = self._repeats = 0
        self._backend = backend
        self._facts: object = None
        self._launch: Callable[[], None] | None = None

    def step(self, optimizer: Optimizer) -> Optimizer | None:
        """If it has replayed the step, it returns an optimiser without parameters, for torch to step in its place."""
        learned = [each for group in optimizer.param_groups for each in group["params"] if each.grad is not None]
        gradients: list[Any] = [each.grad for each in learned]
        state = [value for each in learned for value in optimizer.state.get(each, {}).values()]
        settings = [value for group in optimizer.param_groups for value in _settings_of(group)]
        tensors = [*learned, *(each for each in (*state, *settings) if isinstance(each, Tensor))]
        forms = [each.layout == torch.strided and each.stride() for each in gradients]
        facts = C.placements(tensors), [each for each in settings if not isinstance(each, Tensor)], forms
        if facts != self._facts:
            self._facts, self._repeats, self._launch, self._buffers = facts, 0, None, list[Tensor]()
        self._repeats += 1
        if self._repeats == _STEPS_TO_RECORD and False not in forms and self._may_record(tensors, gradients):
            self._record(optimizer, learned, gradients)
        if self._launch is None:
            return None
        C.load_buffers(gradients, self._buffers, (), self._no_numbers)
        self._launch()
        increment_versions(learned)  # Autograd relies on the counters to see a write.
        self.replays += 1
        return self._idle

    def _may_record(self, tensors: list[Tensor], gradients: list[Tensor]) -> bool:
        backend = self._backend
        if self._recordings == _MOST_RECORDINGS or not 0 < sum(each.nbytes for each in gradients) <= _MOST_BYTES:
            return False
        is_here = {each.device for each in tensors} == {backend.current_device()}
        return is_here and not is_profiling() and backend.is_alone()

    def _record(self, optimizer: Optimizer, learned: list[Tensor], gradients: list[Tensor]) -> None:
        self._recordings += 1
        with torch.inference_mode(False):
            self._buffers = [*map(torch.zeros_like, gradients)]
        self._no_numbers, self._idle = gradients[0].new_empty(0, dtype=torch.int64), copy.copy(optimizer)
        self._idle.param_groups = [optimizer.param_groups[0] | {"params": [], "capturable": False}]
        try:
            for each, buffer in zip(learned, self._buffers, strict=True):
                each.grad = buffer
            self._launch, _ = self._backend.record(gradients[0].device, lambda: unhooked_step(optimizer))
        except RuntimeError:  # Nothing has run, and torch's own step follows.
            self._recordings = _MOST_RECORDINGS
        finally:
            for each, gradient in zip(learned, gradients, strict=True):
                each.grad = gradient


def _settings_of(group: dict[str, Any]) -> list[Any]:
    """Such as each of `betas`. The count of parameters keeps groups apart."""
    values = [value for name, value in group.items() if name not in ("params", "param_names")]
    parts = [part for value in values for part in (value if isinstance(value, (tuple, list)) else [value])]
    return [len(group["params"]), *parts]
