"""How Dynamo reads Python for us. Its settings hold only while it does, so other uses of torch.compile see none."""

import gc
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks
from torch.nn import Module

from gcnrt import _dynamo
from gcnrt._compat import has_saving_hooks
from gcnrt._pyg import is_data
from gcnrt.compiler.accounts import Break
from gcnrt.compiler.errors import Line, Untraceable, innermost
from gcnrt.compiler.log import Log, note_fault, running
from gcnrt.compiler.measures import largest_id, once, selected, true_count
from gcnrt.compiler.traceable import FORMS
from gcnrt.utils.dense_batch import largest_group

MOST_COMPILATIONS = 16  # Of one function. A call that none of them serves runs uncompiled.
MOST_FAULTS = 3  # In one function. Bad input looks like a fault, so the first does not end the compiling.
# In the units of `counting_work`, of which Dynamo does about 10,000 a second.
MOST_WORK, MOST_WORK_IN_A_LAYER = 2_000_000, 50_000
TOO_LONG = "its trace is too long, as that of a loop over the edges or the nodes is"
SETTINGS = {
    "capture_scalar_outputs": True,  # A pool's `int(batch.max()) + 1`.
    "capture_dynamic_output_shape_ops": True,  # A boolean mask.
    "trace_autograd_ops": True,
    "allow_rnn": True,  # Their traceable forms decide.
    "skip_nnmodule_hook_guards": False,  # A hook that is added later must fire.
    "skip_tensor_guards_with_matching_dict_tags": False,  # A parameter that is unfrozen later must learn.
    "trace_numpy": False,  # Its stand-in has other types and other random numbers.
    "recompile_limit": MOST_COMPILATIONS,
}
_BATCH_NAMES = ("batch", "ptr", "n_id", "batch_size")
_MEASURES = _dynamo.Measures(
    {each: once(each) for each in (largest_id, largest_group, true_count)}, largest_id, true_count, selected
)
_faults: "weakref.WeakKeyDictionary[CodeType, int]" = weakref.WeakKeyDictionary()

# `torch.compile` has no entrance. Its log holds every graph that was compiled for a module, and not one call's.
logs_by_module: "weakref.WeakKeyDictionary[Module, Log]" = weakref.WeakKeyDictionary()


@dataclass
class _Budget:
    """Dynamo unrolls loops, and would never finish one over the edges."""

    left: float

    def spend(self, work: int) -> None:
        self.left -= work
        if self.left < 0:
            raise Untraceable(TOO_LONG)


def convert(backend: Any, frame: Any, is_first: bool, run: Callable[[], Any]) -> Any:
    """`run` has Dynamo compile the frame."""
    if running.log is not None and running.log.whole not in (None, frame.f_code):
        return _dynamo.uncompiled(for_ever=False)  # It only fetches an input, or stores a result.
    if not running.may_trace:
        raise Untraceable("it may not be traced again yet")
    settings = SETTINGS | backend.settings(frame, is_first)
    code, breaks = frame.f_code, list[tuple[str, list[Any]]]()
    log = running.converting = running.log or _log_under_torch_compile(frame)
    budget = running.budget = _Budget(MOST_WORK_IN_A_LAYER if backend.is_for_layers else MOST_WORK)
    log.traces, running.owner = log.traces + 1, type(_module_of(frame))
    try:
        with _dynamo.reading(settings, FORMS, _MEASURES, breaks), _progress(frame, backend.uses_inductor):
            with _dynamo.counting_work(budget.spend), _saving_plainly(), _collecting_seldom(), _dynamo.shortcuts():
                return run()
    except Exception as error:
        if budget.left < 0 and _dynamo.is_fullgraph():
            raise Untraceable(TOO_LONG) from None
        if _dynamo.is_fullgraph() or (isinstance(error, _dynamo.Unsupported) and budget.left >= 0):
            raise
        note_fault(Untraceable(TOO_LONG) if budget.left < 0 else _dynamo.cause_of(error))
        _faults[code] = MOST_FAULTS if budget.left < 0 else _faults.get(code, 0) + 1
        return _dynamo.uncompiled(for_ever=_faults[code] >= MOST_FAULTS)
    finally:
        running.converting = None
        for reason, stack in breaks:
            line = innermost(stack) or Line(code.co_filename, code.co_firstlineno)
            log.breaks[Break(reason, line)] = None


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Compiling makes millions of objects that last. Looking through all of them for garbage took 7% of its time."""
    young, middle, oldest = gc.get_threshold()
    gc.set_threshold(young, middle, 1 << 30)
    try:
        yield
    finally:
        gc.set_threshold(young, middle, oldest)


def _saving_plainly() -> AbstractContextManager[Any]:
    """A checkpoint around the model would count what autograd saves in a trace, and miss it in the recomputation."""
    return saved_tensors_hooks(Tensor.detach, lambda saved: saved) if has_saving_hooks() else nullcontext()


def _log_under_torch_compile(frame: Any) -> Log:
    """That of the outermost module that is known, among whose parts is the one that runs in this frame."""
    if (module := _module_of(frame)) is None:
        return Log()
    owner = next((each for each in list(logs_by_module) if module in each.modules()), module)
    return logs_by_module.setdefault(owner, Log())


def _module_of(frame: Any) -> Module | None:
    return next((each for each in frame.f_locals.values() if isinstance(each, Module)), None)


def has_batch(frame: Any) -> bool:
    """Whether its arguments look like a loader's. A wrapper has those of `forward` in `args` and `kwargs`."""
    values, forward = dict(frame.f_locals), getattr(type(_module_of(frame)), "forward", None)
    if isinstance(args := values.get("args"), tuple) and isinstance(kwargs := values.get("kwargs"), dict):
        names = forward.__code__.co_varnames[1:] if isinstance(forward, FunctionType) else ()
        values |= dict(enumerate(args)) | dict(zip(names, args, strict=False)) | kwargs
    stores = [store for value in values.values() if is_data(value) for store in value.stores]
    return any(each.get(name) is not None for each in (values, *stores) for name in _BATCH_NAMES)


def _progress(frame: Any, is_slow: bool) -> AbstractContextManager[Any]:
    if not (is_slow and sys.stderr.isatty()):
        return nullcontext()
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    module = _module_of(frame)
    bar.add_task(f"gcnrt is compiling {frame.f_code.co_qualname if module is None else type(module).__name__}")
    return bar
