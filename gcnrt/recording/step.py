"""Decides, call by call, whether to warm up, record, replay or run plainly."""

import functools
import operator
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar

from gcnrt._native import C
from gcnrt.devices import has_kernels
from gcnrt.modes import is_eager
from gcnrt.recording import fallback, verdict
from gcnrt.recording.arguments import Call, Inputs
from gcnrt.recording.fallback import FallbackReason
from gcnrt.recording.gradients import renew_accumulators
from gcnrt.recording.guards import Cast, Guards
from gcnrt.recording.in_parts import MOST_UNCOMPILED_BYTES, InParts, has_compiled_model
from gcnrt.recording.masks import Masks
from gcnrt.recording.memory import Memory
from gcnrt.recording.nests import map_tensors
from gcnrt.recording.optimizers import return_counters
from gcnrt.recording.recording import Recording
from gcnrt.recording.warm_up import warm_up
from gcnrt.recording.watch import Unrecordable, Watch
from gcnrt.replay.cuda import backend
from gcnrt.state import Finding

P = ParamSpec("P")
R = TypeVar("R")

_NO_ARGUMENTS = Call((), {}, backend.holds)
_WARM_UPS_PER_RECORDING = 3  # Two are the rule. The limit ends a run of calls that never repeat a situation.
_FEW_FORMS = 2  # With more, a compiled model is left to pad its batches.
_NEW_FORM = Finding("the arguments' shapes or values, a training flag or a mode of torch", None)
_watching = threading.Lock()  # Watching sets switches of the whole process, so one step is watched at a time.


@dataclass
class _Form:
    """All that is known of the calls with one signature."""

    inputs: Inputs
    cast: Cast
    # By situation: the guards of a clean warm-up, and then the recording made while they held.
    warmed: dict[Hashable, Guards] = field(default_factory=dict)
    recorded: dict[Hashable, Recording] = field(default_factory=dict)
    has_run: bool = False
    had_reason: bool = False
    copies_gradients: bool = False

    def forget(self) -> None:
        self.warmed.clear()
        self.recorded.clear()

    def change_since(self, recording: Recording) -> Finding | None:
        """The check that waits for the GPU comes last, so that the others overlap the replay before."""
        if (change := recording.guards.broken_by()) is not None:
            return change
        if recording.gradients.have_moved():
            return Finding("a gradient", None)
        if recording.gradients.are_kept():
            self.copies_gradients = True
            return Finding("a gradient", None)
        return Finding("an edge_index, edge type, edge weight or mask", None) if recording.stale_constants() else None


class CapturedStep(Generic[P, R]):
    """What `capture` returns. It is called as the step is.

    Attributes:
        recordings: how many CUDA graphs have been recorded.
        replays: how many calls were replays.
    """

    _gcnrt_opaque = True  # A guard follows only the step that it wraps.

    def __init__(self, step: Callable[P, R], max_recordings: int) -> None:
        functools.update_wrapper(self, step, updated=())
        self.recordings = self.replays = 0
        self._step, self._max_recordings = step, max_recordings
        self._forms: dict[Hashable, _Form] = {}
        self._masks = Masks(backend.holds)
        self._warm_ups = 0
        self._is_plain = False
        self._in_parts: InParts | None = None  # For a step with a compiled model.

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, such as that of a model which holds its step, records for itself."""
        return CapturedStep, (self._step, self._max_recordings)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if not is_eager() or _watching.locked() or not backend.is_ready():
            return self._step(*args, **kwargs)
        if self._is_plain:
            return (
                self._step(*args, **kwargs) if self._in_parts is None else self._in_parts.run(self._step, args, kwargs)
            )
        C.raise_if_recording_met_bad_index()
        try:
            call = Call(args, kwargs, backend.holds) if args or kwargs else _NO_ARGUMENTS
        except RecursionError:  # An argument holds itself, as a configuration whose parts know their parent does.
            self._give_up(FallbackReason(fallback.TOO_LARGE))
            return self._step(*args, **kwargs)
        change: Finding | None = _NEW_FORM
        form = self._forms.get(call.signature)
        if form is None:
            is_varied = self._in_parts is not None and call.offer is None and len(self._forms) >= _FEW_FORMS
            if is_varied or not has_kernels(backend.current_device()):  # The guards need them for their checksums.
                self._give_up(None)
                return self(*args, **kwargs)
            form = self._forms[call.signature] = _Form(Inputs(call), Cast(backend.current_device()))
        if (call.tensors or call.offer) and form.inputs.load(call):
            form.forget()
        situation = form.cast.situation()
        if (recording := form.recorded.get(situation)) is not None:
            if not recording.serves(call):
                return self._step(*args, **kwargs)
            if (change := form.change_since(recording)) is None:
                self.replays += 1
                return recording.replay(call)
            del form.recorded[situation], recording
        elif situation in form.warmed:
            change = form.warmed.pop(situation).broken_by()

        limit = self._max_recordings
        if change is not None and (self.recordings >= limit or self._warm_ups >= _WARM_UPS_PER_RECORDING * limit):
            self._give_up(fallback.keeps_changing(change, limit))
            return self._step(*args, **kwargs)
        with _watching:
            return self._record(form, situation, call) if change is None else self._warm_up(form, situation, call)

    def _warm_up(self, form: _Form, situation: Hashable, call: Call) -> Any:
        self._warm_ups += 1
        watch = self._watch(call, is_recording=False)
        result = warm_up(self._step, call, form.cast, watch, backend)
        if not watch.devices:
            self._give_up(None)
            return result
        is_new = form.cast.learn(watch)
        renew_accumulators(form.cast.leaves)  # A loss that the step stored would tie plain calls to the side stream.
        if self._in_parts is None and has_compiled_model(watch):
            self._in_parts = InParts(backend)
        if self._in_parts is not None and watch.made_bytes > MOST_UNCOMPILED_BYTES:
            self._give_up(None)
            return result
        if verdict.needs_gradient(watch, result):
            self._give_up(FallbackReason(fallback.NEEDS_GRADIENT))
            return result
        if is_new:
            form.forget()
        elif watch.fallback_reason is None and form.has_run:
            form.warmed[situation] = Guards(watch)
        if watch.fallback_reason is not None and form.had_reason:  # Once may be a cache being filled.
            self._give_up(watch.fallback_reason)
        form.has_run, form.had_reason = True, watch.fallback_reason is not None
        return map_tensors(result, lambda tensor: tensor.detach().clone())

    def _record(self, form: _Form, situation: Hashable, call: Call) -> Any:
        changing, inputs = Memory(form.inputs.buffers.values()), form.inputs
        while True:
            watch = self._watch(call, is_recording=True)
            try:
                recording = Recording(
                    self._step, call, inputs, form.cast, watch, backend, changing, form.copies_gradients
                )
            except (Exception, Unrecordable) as error:
                reason = watch.fallback_reason or fallback.failure(error)
                break
            if not (stale := recording.stale_constants()):
                form.recorded[situation] = recording
                self.recordings += 1
                if not recording.serves(call):
                    return self._step(*call.args, **call.kwargs)
                self.replays += 1
                return recording.replay(call)
            del recording
            for tensor in stale:  # They have changed since the warm-up, and so are likely to go on.
                changing.add(tensor)
        result = self._step(*call.args, **call.kwargs)  # An error of the step's own is raised from here.
        self._give_up(reason)
        return result

    def _watch(self, call: Call, is_recording: bool) -> Watch:
        return Watch(backend, self._masks, [self._step, *call.objects, *call.classes], is_recording)

    def _give_up(self, reason: FallbackReason | None) -> None:
        for form in self._forms.values():
            for optimizer in form.cast.optimizers:
                return_counters(optimizer)
                if self._in_parts is not None:
                    self._in_parts.add(optimizer)
        self._is_plain, self._forms, self._masks = True, {}, Masks(backend.holds)
        if reason is not None and self._in_parts is None:
            reason.warn(self._step)


def capture(step: Callable[P, R], *, max_recordings: int = 8) -> CapturedStep[P, R]:
    """A training step that runs as one CUDA graph, without the host's cost for each operation.

    Every call is exactly one step. The first two run plainly, the third records and later ones replay. A step is
    replayed only if its Python changes nothing, and only while all that it reads is as it was: a changed shape,
    setting, training flag or `edge_index` records again. Any other step, such as one that counts, logs or prints, gets
    one warning that names the line and the remedy. It then runs plainly, as every step does on the CPU.

    A model from `gcnrt.compile` replays its own passes, on batches of any size. Unless its step is tiny and can be
    recorded whole, `capture` only adds a fused optimiser to those, and the step's Python runs on every call.

    Args:
        step: forward, loss, backward and optimiser. Its arguments may hold tensors, also in lists, dicts and PyG's
            Data. Tensors that it returns come back detached, and later calls leave them alone.
        max_recordings: how often to record before running plainly.

    Example:
        >>> @gcnrt.capture
        ... def step():
        ...     optimizer.zero_grad()
        ...     loss = F.cross_entropy(model(x, edge_index)[train_mask], y[train_mask])
        ...     loss.backward()
        ...     optimizer.step()
        ...     return loss
        >>> losses = [float(step()) for _ in range(200)]
    """
    if not callable(step):
        raise TypeError(f"step is a {type(step).__name__}, but must be a function: write capture(step), without a call")
    if operator.index(max_recordings) < 1:
        raise ValueError(f"max_recordings is {max_recordings}, but must be at least 1")
    return CapturedStep(step, max_recordings)
