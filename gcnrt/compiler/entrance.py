"""The way into the compiler, for a model or a function."""

import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import torch

from gcnrt import _dynamo, forks
from gcnrt._compat import own_hooks_hidden, popped_function_modes, pushed_function_modes
from gcnrt.compiler import frames
from gcnrt.compiler.accounts import Account
from gcnrt.compiler.backend import compile_graph
from gcnrt.compiler.log import Log, Runner, running, warn_of
from gcnrt.replay import cuda
from gcnrt.state import observed_walk


@dataclass(unsafe_hash=True)  # Dynamo sets attributes on a backend.
class Backend:
    """For `torch.compile`. Its options are `{"inductor": False}` and `{"replay": False}`."""

    uses_inductor: bool = True
    is_for_layers: bool = False  # Whose traces are short, and serve graphs of any size.
    replays: bool = True

    def settings(self, frame: Any, is_first: bool) -> dict[str, Any]:
        """Dynamo's, for a frame. One whose sizes will change is compiled for all sizes at once."""
        is_dynamic = self.is_for_layers or (is_first and frames.has_batch(frame))
        settings = {_dynamo.COUNT_MASKS: self.uses_inductor and self.replays and cuda.backend.is_ready()}
        return settings | ({"assume_static_by_default": False, "specialize_float": True} if is_dynamic else {})

    def __call__(self, module: Any, inputs: Sequence[Any], options: Mapping[str, Any] | None = None) -> Any:
        if unknown := set(options or ()) - {"inductor", "replay"}:
            names = ", ".join(map(repr, sorted(unknown)))
            raise ValueError(f"options has {names}, but gcnrt's only ones are 'inductor' and 'replay'")
        chosen = {"inductor": self.uses_inductor, "replay": self.replays, **(options or {})}
        return compile_graph(module, inputs, chosen["inductor"], chosen["replay"])


forks.lock(_dynamo.LOCK)
_copies = itertools.count()
_dynamo.around_conversions(Backend, frames.convert)


def own_copy(function: Any) -> Callable[..., Any]:
    """Dynamo keeps its compilations by code object, and the sizes that it has seen by name. This shares neither."""
    code = function.__code__.replace(co_name=f"{function.__name__}_{next(_copies)}")
    return FunctionType(code, function.__globals__, function.__name__, function.__defaults__)


def _run_graph(account: Account, run: Callable[..., Any], args: Sequence[Any]) -> Any:
    return run(*args)


class Entrance:
    """Calls a function through Dynamo, and keeps the log of it.

    With `is_whole`, the function must be one graph. If it is not, the call raises before anything has run.
    """

    _gcnrt_opaque = True  # Not part of the state that a captured step reads.

    def __init__(self, function: Callable[..., Any], backend: Backend, is_whole: bool) -> None:
        self.log, self._has_warned = Log(function.__code__ if is_whole else None), False
        self._compiled = _dynamo.compiled(function, backend, is_whole)
        self._can_be_recorded = is_whole and not backend.uses_inductor

    def call(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], runner: Runner = _run_graph, may_trace: bool = True
    ) -> Any:
        """`runner` calls each graph, or raises. Unless it `may_trace`, a call that no trace serves is Untraceable."""
        log, accounts, outer = self.log, list[Account](), (running.log, running.runner, running.may_trace)

        def noted(account: Account, run: Callable[..., Any], args: Sequence[Any]) -> Any:
            accounts.append(account)
            return runner(account, run, args)

        running.log, running.runner, running.may_trace, known = log, noted, may_trace, len(log.faults)
        try:
            with own_hooks_hidden():  # The profiler's would have everything compiled again.
                walk = observed_walk() if self._can_be_recorded and sys.gettrace() else None
                result = self._compiled(*args, **kwargs) if walk is None else self._observed(walk, args, kwargs)
        except Exception:
            del log.faults[known:]
            raise
        finally:
            running.log, running.runner, running.may_trace = outer
            running.measured.clear()
        log.accounts = accounts
        if log.faults and not self._has_warned:
            self._has_warned = True
            warn_of(log.faults[0])
        return result

    def _observed(self, walk: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """For `gcnrt.capture`, which must see the graph's tensors and the Python that it stands for, but not Dynamo."""
        runner, tracer = running.runner, sys.gettrace()
        assert runner is not None

        def in_view(account: Account, run: Callable[..., Any], args: Sequence[Any]) -> Any:
            walk.adopt(account.code)
            with pushed_function_modes(modes):
                return runner(account, run, args)

        running.runner = in_view
        sys.settrace(None)
        try:
            with popped_function_modes() as modes, torch.compiler.set_stance("default"):
                return self._compiled(*args, **kwargs)
        finally:
            sys.settrace(tracer)
