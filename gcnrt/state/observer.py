"""Tells a walk of each line of the user's Python, just before it runs."""

import gc
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import torch

from gcnrt._compat import DECORATING_MODULES
from gcnrt.state.code import Line
from gcnrt.state.libraries import is_stateful, is_supporting, is_trusted
from gcnrt.state.walk import Walk

_DECORATORS = (*DECORATING_MODULES, "contextlib")
_PASSING = (torch.OutOfMemoryError, NameError)  # Code that catches one need not take the same way again.


class Interrupted(BaseException):
    """The next line might do what cannot be undone. It is no Exception, so that the user's code does not catch it."""


@contextmanager
def observing(walk: Walk, interrupts: bool) -> Iterator[None]:
    """For this thread. With `interrupts`, no line runs once `walk.unchecked` is set."""
    observer, tracer, collecting = _Observer(walk, interrupts), sys.gettrace(), gc.isenabled()
    observer.check()
    gc.disable()  # A collection runs other people's callbacks.
    sys.settrace(observer.on_call)
    try:
        yield
    finally:
        sys.settrace(tracer)
        walk.end_run()
        if collecting:
            gc.enable()


def observed_walk() -> Walk | None:
    """That which is being told of this thread's lines."""
    observer = getattr(sys.gettrace(), "__self__", None)
    return observer.walk if isinstance(observer, _Observer) else None


def users_line(inside_out: Iterable[tuple[FrameType, int]] | None = None) -> Line | None:
    """The innermost line that is not a library's, by default of those that are running."""
    for frame, number in traceback.walk_stack(sys._getframe(1)) if inside_out is None else inside_out:
        if _is_users(frame.f_globals.get("__name__") or ""):
            return Line(frame.f_code.co_filename, number)
    return None


def _is_users(module: str) -> bool:
    return not is_trusted(module) and not is_supporting(module)


class _Observer:
    def __init__(self, walk: Walk, interrupts: bool) -> None:
        self.walk, self._interrupts = walk, interrupts
        self._importing = 0

    def check(self) -> None:
        if self._interrupts and self.walk.unchecked is not None:
            raise Interrupted

    def on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        module, code, walk = frame.f_globals.get("__name__") or "", frame.f_code, self.walk
        if self._importing:
            return None
        if code.co_name == "_find_and_load":  # What a module does as it is imported happens once.
            self._importing += 1
            return self._on_import
        if is_trusted(module):
            if is_stateful(module, code.co_qualname) and (caller := self._observed_caller(frame)):
                self._on_line(caller, "line", None)
                walk.refuse(code.co_qualname.removesuffix(".__init__"))
            self.check()
            return None
        if walk.values.is_too_large or (is_supporting(module) and not walk.leads_to(code)):
            return None
        walk.enter(code, frame.f_globals)
        self.check()
        return self._on_line

    def _observed_caller(self, frame: FrameType) -> FrameType | None:
        caller = frame.f_back
        while caller is not None and caller.f_globals.get("__name__", "").startswith(_DECORATORS):
            caller = caller.f_back
        return caller if caller is not None and caller.f_trace == self._on_line else None

    def _on_line(self, frame: FrameType, event: str, detail: Any) -> Any:
        if event == "exception" and issubclass(detail[0], _PASSING):
            self.walk.refuse(detail[0].__name__)
        if event == "line":
            self.walk.execute(frame.f_code, frame.f_lineno, _is_users(frame.f_globals.get("__name__") or ""))
            self.check()
        return self._on_line

    def _on_import(self, frame: FrameType, event: str, _: Any) -> Any:
        self._importing -= event == "return"
        return self._on_import
