"""Times a model's steps, and has it compiled once that pays."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

import torch
from torch.nn import Module

from gcnrt._compat import call_uncompiled, has_saving_hooks, is_compiled_by_torch, is_in_backward
from gcnrt.dropin.run.amortisation import Amortisation, compiling_seconds
from gcnrt.dropin.run.derivatives import derivatives
from gcnrt.modes import is_eager
from gcnrt.nn import Report, report
from gcnrt.nn.reporting import is_message_passing


@dataclass(eq=False)
class Record:
    """What is known of a model. It outlives the model, which a script's `main` may drop before the summary."""

    name: str
    model: "weakref.ref[Module]"
    training: Amortisation
    inference: Amortisation
    refusal: str | None  # Why it is never compiled.
    rows: Report = field(default_factory=Report)
    is_compiled: bool = False

    @classmethod
    def of(cls, model: Module) -> "Record":
        cost, refusal = compiling_seconds(sum(1 for _ in model.modules())), None
        if is_compiled_by_torch(model):
            refusal = "the script compiles it itself"
        elif isinstance(model, torch.nn.DataParallel):
            refusal = "DataParallel copies it for each step"
        elif is_message_passing(model):
            refusal = "it is a single layer, which the script calls by itself"
        return cls(type(model).__name__, weakref.ref(model), Amortisation(cost), Amortisation(cost), refusal)

    def refresh(self) -> None:
        if (model := self.model()) is not None:
            self.rows = report(model)

    def why_not_unasked(self) -> str | None:
        """What forbids compiling in the midst of a run."""
        if torch.are_deterministic_algorithms_enabled():
            return "the script asks for repeatable results, which a choice by the clock would not give"
        return derivatives.unusual and f"the script {derivatives.unusual}, which Inductor's code may not serve"


class _Step(NamedTuple):
    amortisation: Amortisation
    start: float
    traces: int | None  # The compiler's count before it. None if it runs uncompiled.


class Watch:
    """A model's COMPILED_CALL. A training step lasts until the model's next call, and inference until it returns.

    Args:
        compiles: True for at once, False for never, and None for when it pays.
        on_call: is told of each call, and whether it is compiled.
    """

    _gcnrt_opaque = True  # Not part of the state that a captured step reads.

    def __init__(self, record: Record, compiles: bool | None, on_call: Callable[[Record, bool], None]) -> None:
        self._record, self._compiles, self._on_call = record, compiles, on_call
        self._compiled: Any = None
        self._step: _Step | None = None
        self._calls = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles get None, also where a module's own `__getstate__` does not leave this out."""
        return type(None), ()

    @property
    def log(self) -> Any:
        """For `report`."""
        return self._compiled.log if self._record.is_compiled else None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        record = self._record
        model: Any = record.model()
        if not is_eager():
            return call_uncompiled(model, *args, **kwargs)
        if self._compiles is None and (has_saving_hooks() or is_in_backward()):
            record.refusal = "it is checkpointed, and must be recomputed by the code that first computed it"
        self._end_step()
        has_gradients = torch.is_grad_enabled()
        amortisation = record.training if has_gradients else record.inference
        is_explained = has_gradients and not model.training  # Such calls want gradients of all kinds.
        compiled = self._compiled_call(model, amortisation, is_explained)
        self._on_call(record, compiled is not None)
        step = _Step(amortisation, perf_counter(), compiled and compiled.log.traces)
        with derivatives:
            result = call_uncompiled(model, *args, **kwargs) if compiled is None else compiled(*args, **kwargs)
        self._step = None if is_explained else step
        if not has_gradients:
            self._end_step()
        self._calls += 1
        if self._calls.bit_count() == 1 or (compiled and compiled.log.traces != step.traces):
            record.refresh()
        return result

    def _end_step(self) -> None:
        step, self._step = self._step, None
        if step is not None and step.traces is None:
            step.amortisation.note_plain(perf_counter() - step.start)
        elif step is not None and self._compiles is None:
            step.amortisation.note_compiled(perf_counter() - step.start, self._compiled.log.traces != step.traces)

    def _compiled_call(self, model: Module, amortisation: Amortisation, is_explained: bool) -> Any:
        """None if this call runs uncompiled."""
        record = self._record
        if amortisation is record.training and amortisation.regret:
            record.is_compiled = False
        if self._compiles is False or record.refusal:
            return None
        if self._compiles is None and (is_explained or not amortisation.pays() or record.why_not_unasked()):
            return None
        if self._compiled is None:
            from gcnrt.nn.compiling import Backend, CompiledCall  # It imports Dynamo.

            self._compiled = CompiledCall(model, Backend(), is_strict=False)
        record.is_compiled = True
        return self._compiled
