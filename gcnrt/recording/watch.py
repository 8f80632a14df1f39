"""Runs a step and notes what it touches, and whatever in it a replay could not repeat."""

import random
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module
from torch.optim import Optimizer
from torch.optim import optimizer as torch_optimizers
from torch.overrides import TorchFunctionMode

from gcnrt._compat import (
    FUSED_WRITERS,
    GLOBAL_HOOKS,
    TENSOR_HOOKS,
    FakeTensor,
    base_of,
    is_own_hook,
    no_torch_function,
    version_or_none,
)
from gcnrt.graph import access, relations
from gcnrt.recording import fallback, optimizers
from gcnrt.recording.fallback import FallbackReason, here
from gcnrt.recording.gradients import leaves_behind
from gcnrt.recording.masks import Masks
from gcnrt.recording.nests import tensors_in
from gcnrt.recording.tracking import Tracking
from gcnrt.replay.cuda import Cuda
from gcnrt.state import Interrupted, Line, Source, Walk, observing

_READS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "__format__", "__repr__"}
_BACKWARD = (Tensor.backward, torch.autograd.backward, torch.autograd.grad)


class Unrecordable(BaseException):
    """Stops a recording before CUDA would. It is no Exception, so that the step does not catch it."""


class Watch(TorchFunctionMode):
    """One run. It is a function mode, because under a dispatch mode the layers would leave their eager path.

    `roots` are the objects from which the step's Python starts.
    """

    def __init__(self, backend: Cuda, masks: Masks, roots: Iterable[Any], is_recording: bool) -> None:
        super().__init__()
        self.tracking = Tracking(backend.holds)
        self.devices: set[torch.device] = set()
        self.modules: dict[int, Module] = {}
        self.optimizers: dict[Optimizer, Line | None] = {}
        self.differentiated: set[int] = set()  # The ids of the leaves that a backward pass reached.
        self.made_bytes = 0  # By the operations that it saw.
        self.fallback_reason: FallbackReason | None = None
        self._backend, self._masks, self._is_recording = backend, masks, is_recording
        self._thread, self._exits = threading.get_ident(), ExitStack()
        self._random_state = _host_random_state()
        self.walk = Walk(Source(), ignored={"training"}, on_found=self._note_found)  # Each flag has its own recording.
        for root in roots:
            self.walk.add(self.walk.source.constant(root), root, "the step")
        self.walk.add(f"{self.walk.source.constant(_global_hooks)}()", _global_hooks(), "a global hook")

    def run(self, step: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            with observing(self.walk, interrupts=self._is_recording), self._exits as exits:
                exits.enter_context(torch_optimizers.register_optimizer_step_pre_hook(self._note_optimizer))
                exits.enter_context(self._backend.reporting_waits(lambda: self._meet(fallback.WAITS)))
                exits.enter_context(torch.autograd.set_multithreading_enabled(False))  # Only this thread is observed.
                # Compiled code would hide its tensors from this mode, and rebuild its graphs on every replay.
                with torch.compiler.set_stance("force_eager"), self:
                    result = step(*args, **kwargs)
        except Interrupted:
            self.note(fallback.in_python(self.walk))
            raise Unrecordable from None
        finally:
            self.walk.on_found = None  # No cycle, so that the step's tensors are freed at once.
        if self._has_drawn():
            self.note(FallbackReason(fallback.HOST_RANDOM))
        return result

    def note(self, reason: FallbackReason | None) -> None:
        self.fallback_reason = self.fallback_reason or reason

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name, operands = getattr(func, "__name__", ""), _real(tensors_in((args, kwargs)))
        with no_torch_function():  # A lazy parameter refuses most questions.
            if func in _BACKWARD and not (func is torch.autograd.grad and kwargs.get("create_graph")):
                self.differentiated |= leaves_behind(tensors_in(args[:1]))
            self._note_operands(name, operands)
            versions = [*map(version_or_none, operands)]
        # Assigning one value through a mask is a masked_fill, which needs no indices.
        if name == "__getitem__" or (name == "__setitem__" and isinstance(args[2], Tensor) and args[2].dim() > 0):
            result = self._masks.index(func, lambda: self._meet(fallback.CHANGING_MASK), *args)
        else:
            result = func(*args, **kwargs)
        with no_torch_function():
            counted = [each for each, old in zip(operands, versions, strict=True) if version_or_none(each) != old]
            for tensor in (*counted, *_real(_written_by(name, args, kwargs))):
                self.tracking.note_write(tensor)
            if name == "__set__" and operands:
                self.tracking.note_assignment(operands[0])
            self._note_results(name, operands, _real(tensors_in(result)))
        return result

    def _note_operands(self, name: str, operands: list[Tensor]) -> None:
        holds = self._backend.holds
        for tensor in operands:
            self.tracking.note_operand(tensor)
        self.devices.update(tensor.device for tensor in operands if holds(tensor))
        if name in _READS and operands and holds(operands[0]):
            self._meet(fallback.SCALES if fallback.is_inside("torch.amp.grad_scaler") else fallback.READS_VALUE)

    def _note_results(self, name: str, operands: list[Tensor], results: list[Tensor]) -> None:
        holds = self._backend.holds
        for tensor in results:
            self.tracking.note_result(tensor)
            is_new = (
                tensor.layout == torch.strided and base_of(tensor) is None and all(tensor is not x for x in operands)
            )
            self.made_bytes += tensor.numel() * tensor.element_size() if is_new and name != "__get__" else 0
        self.devices.update(tensor.device for tensor in results if holds(tensor))
        if results and not operands and self._has_drawn():
            self._meet(fallback.HOST_RANDOM)  # Draws on the CPU end in a new tensor, so this finds their line.
        if any(map(holds, results)) and any(not holds(tensor) and tensor.dim() > 0 for tensor in operands):
            self._meet(fallback.COPIES_FROM_HOST)
        if name in ("to", "copy_") and any(map(holds, operands)) and not any(map(holds, results)):
            self._meet(fallback.READS_VALUE)  # With `non_blocking`, a replay would return it before it has arrived.

    def _has_drawn(self) -> bool:
        """Whether a library has drawn on the CPU. The user's own draws are met by name."""
        return not self.fallback_reason and not self.walk.unchecked and _host_random_state() != self._random_state

    def _meet(self, problem: str) -> None:
        if not self._is_recording and any(fallback.is_inside(each.__name__) for each in (access, relations)):
            return  # A new graph's pairs are counted, and its rows checked. A recording does without either.
        self.note(FallbackReason(problem, here()))
        if self._is_recording:
            raise Unrecordable

    def _note_found(self, value: Any, variable: str, name: str) -> None:
        if issubclass(type(value), Module):
            self.modules[id(value)] = value
        elif issubclass(type(value), Tensor) and type(value) is not FakeTensor:
            self.tracking.note_found(value)
            for hooks in TENSOR_HOOKS if value.requires_grad else ():
                self.walk.values.add(f"{variable}.{hooks}", getattr(value, hooks), name)

    def _note_optimizer(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        if threading.get_ident() == self._thread:
            self.optimizers[optimizer] = here()
            optimizers.make_capturable(optimizer, self._backend.holds, self._exits)


def _real(tensors: list[Tensor]) -> list[Tensor]:
    """A step on a loader's batch is traced, and its trace says which real tensors the fake ones lead to."""
    return [each for each in tensors if type(each) is not FakeTensor]


def _global_hooks() -> list[Any]:
    if not any(GLOBAL_HOOKS):
        return []
    return [(at, hook) for at, table in enumerate(GLOBAL_HOOKS) for hook in table.values() if not is_own_hook(hook)]


def _written_by(name: str, args: Any, kwargs: dict[str, Any]) -> list[Tensor]:
    """By torch's names, since fused operations and inference tensors count no writes."""
    name = name.partition(".")[0]
    if name.startswith(FUSED_WRITERS) and name.endswith("_"):
        return tensors_in((args, kwargs))
    is_operator = name == "__setitem__" or (name.startswith("__i") and f"__{name[3:]}" in dir(int))
    is_in_place = is_operator or kwargs.get("inplace") or (name.endswith("_") and not name.endswith("__"))
    return tensors_in((args[:1] if is_in_place and name != "requires_grad_" else (), kwargs.get("out")))


def _host_random_state() -> tuple[Any, ...]:
    _, key, *position = np.random.get_state()
    with no_torch_function():
        return random.getstate(), np.asarray(key).tobytes(), position, torch.get_rng_state().numpy().tobytes()
