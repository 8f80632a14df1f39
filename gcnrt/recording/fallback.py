"""What can keep a step from being captured, where in the user's code it is, and the way out."""

import functools
import inspect
import linecache
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable
from itertools import takewhile
from types import FrameType
from typing import Any, NamedTuple

from gcnrt.state import Finding, Line, Walk, users_line

READS_VALUE = "reads a value back from the GPU. Return the tensor, and call float() or .item() on it outside the step"
WAITS = (
    "waits for the GPU, as reading a value, making a shape from values or copying from the CPU does. "
    "Do that once, outside the step"
)
CHANGING_MASK = (
    "indexes with a mask that is new or changed on each call, so the result's shape is not fixed. "
    "Make a constant mask outside the step, or use torch.where"
)
COPIES_FROM_HOST = "copies a tensor from the CPU. Move it to the GPU outside the step"
WRITES_TO_HOST = "changes a tensor on the CPU, which a replay would not. Keep that tensor on the GPU"
MOVES_TENSOR = (
    "gives a tensor other memory, another shape or another `requires_grad`, which a replay would not. "
    "Write to it in place, with .copy_()"
)
SWITCHES_MODE = "leaves a mode of torch switched, which a replay would not. Use a `with` block"
CHANGES_ARGUMENT = "writes to the batch, list or dict that it is given, which a replay would not. Return the value"
TOO_LARGE = "can reach more Python values than are worth checking on every call. Pass it those that it needs"
COUNTS_ON_HOST = "steps an optimiser that keeps state on the CPU. Use SGD, or one that has a `capturable` option"
SCALES = "asks whether the gradients overflowed. Make the optimiser with fused=True, which GradScaler need not ask"
HOST_RANDOM = "draws random numbers on the CPU, which a replay would repeat. Draw them on the GPU, or pass them in"
NEEDS_GRADIENT = (
    "takes or returns a tensor whose gradient is computed outside it. "
    "Put the whole backward pass in the step, or call it under torch.no_grad()"
)
MANY_DEVICES = "uses several GPUs or DistributedDataParallel. Capture the work of one GPU, without communication"
_CALLER = "gcnrt.recording.step"  # The frames beyond it are not the step's.


class CaptureWarning(UserWarning):
    """A step given to `gcnrt.capture` runs plainly from now on."""


class FallbackReason(NamedTuple):
    problem: str
    place: Line | None = None  # None for the step as a whole.

    def warn(self, step: Callable[..., Any]) -> None:
        file, line = self.place or _definition(step)
        source = linecache.getline(file, line).strip()
        subject = f"`{source}`" if self.place and source else "the step"
        message = f"gcnrt.capture runs this step plainly: at {file}:{line}, {subject} {self.problem}."
        warnings.warn_explicit(message, CaptureWarning, file, line)


def in_python(walk: Walk) -> FallbackReason | None:
    if (found := walk.unchecked) is not None:
        problem = f"uses `{found.name}`, which may have an effect or differ from call to call. Do that outside the step"
        return FallbackReason(problem, found.line)
    if (found := walk.change) is not None:
        remedy = "Do that outside the step, or keep the value in a GPU tensor that is updated in place"
        return FallbackReason(f"changes `{found.name}`, which a replay would not. {remedy}", found.line)
    return FallbackReason(TOO_LARGE) if walk.values.is_too_large else None


def keeps_changing(change: Finding, limit: int) -> FallbackReason:
    what = f"`{change.name}`" if change.name.isidentifier() else change.name
    problem = (
        f"depends on what has changed too often for max_recordings={limit}, last of all {what}. Keep shapes fixed, and "
        "hold a changing number, such as a learning rate, in a GPU tensor that is updated in place"
    )
    return FallbackReason(problem, change.line)


def returns(cls: type) -> str:
    return f"returns a {cls.__name__}, which a replay cannot make. Return tensors in a tuple, a dict or a dataclass"


def failure(error: BaseException) -> FallbackReason:
    """For a recording that failed though its warm-up showed nothing."""
    reason = str(error).partition("\n")[0]
    place = users_line(reversed(list(traceback.walk_tb(error.__traceback__))))
    return FallbackReason(f"could not be recorded ({type(error).__name__}: {reason}). Do that outside the step", place)


def here() -> Line | None:
    """The line of the user's step that is running."""
    return users_line(takewhile(lambda caller: caller[0].f_globals.get("__name__") != _CALLER, _callers()))


def is_inside(module: str) -> bool:
    """Whether a function of this module is among the callers."""
    return any(frame.f_globals.get("__name__") == module for frame, _ in _callers())


def _callers() -> Iterable[tuple[FrameType, int]]:
    """Lazily: a list of frames kept in one of them is a cycle, which would keep the step's tensors alive."""
    return traceback.walk_stack(sys._getframe(1))


def _definition(step: Callable[..., Any]) -> Line:
    while isinstance(step, functools.partial):
        step = step.func
    function = inspect.unwrap(getattr(step, "forward", step))
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return Line(code.co_filename, code.co_firstlineno) if code else Line("<unknown>", 0)
