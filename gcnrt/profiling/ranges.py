"""Marks modules and backward passes with named ranges. Nothing is installed outside a profiled block."""

import functools
import re
import sys
import threading
import warnings
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch.autograd.profiler import record_function
from torch.nn import Module
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

import gcnrt
from gcnrt._compat import RUN_BACKWARD, ProfilerRange
from gcnrt.graph import relations
from gcnrt.profiling import parts
from gcnrt.profiling.trace import Json
from gcnrt.recording import CapturedStep

_UNSAFE_IN_A_TRACE = re.compile(r"[^\w.\-]", re.ASCII)

# Calls that take a good part of a small step, and that no hook spans.
_UNHOOKED = (
    (torch.autograd, "backward", parts.BACKWARD),
    (torch.autograd, RUN_BACKWARD, parts.BACKWARD),  # For torch.autograd.grad.
    (Module, "train", parts.SET_MODE),
    (torch.optim.Optimizer, "zero_grad", "Optimizer.zero_grad"),
    (CapturedStep, "__call__", parts.CAPTURED_STEP),
    (relations, "lasting", parts.PREPARATION),  # It finds the (node, relation) pairs, with torch's operators.
)


class Marker:
    """Numbers and names the modules that run on this thread, and puts a range around each call."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()
        self._labels: dict[int, str] = {}  # By the id of a module, which `_modules` keeps alive.
        self._modules: list[tuple[str, Module]] = []
        self._roots: list[Module] = []
        self._called: set[int] = set()
        self._open: list[Any] = []
        # The other open ranges, such as DDP's around a model. One that outlasts the recording corrupts memory.
        self._spanning: list[Any] = []
        self._graphs: list[weakref.ref[Any]] = []

    @contextmanager
    def installed(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "Using `torch.compile.module.` when there are global hooks")
            stack.enter_context(register_module_forward_pre_hook(self._enter))
            stack.enter_context(register_module_forward_hook(self._leave, always_call=True))
            for owner, name, label in _UNHOOKED:
                if function := getattr(owner, name, None):
                    stack.enter_context(mock.patch.object(owner, name, self._marked(function, label)))
            stack.enter_context(self._noting_torchs_ranges())
            try:
                yield
            finally:
                while self._open:  # An interrupt skips even the hooks that are always called.
                    self._open.pop().__exit__(None, None, None)
                while self._spanning:
                    self._spanning.pop().__exit__(None, None, None)

    def _marked(self, function: Any, label: str) -> Any:
        @functools.wraps(function)
        def marked(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling():
                return function(*args, **kwargs)
            self._spanning.append(opened := ProfilerRange(label))
            opened.__enter__()
            try:
                return function(*args, **kwargs)
            finally:
                if self._forget(opened):
                    opened.__exit__(None, None, None)

        return marked

    def _noting_torchs_ranges(self) -> AbstractContextManager[Any]:
        enter, leave = record_function.__enter__, record_function.__exit__

        def noted(opened: Any) -> Any:
            self._spanning.append(opened)
            return enter(opened)

        def forgotten(opened: Any, *exception: Any) -> None:
            self._forget(opened)
            leave(opened, *exception)  # A second time does nothing.

        return mock.patch.multiple(record_function, __enter__=noted, __exit__=forgotten)

    def _forget(self, opened: Any) -> bool:
        """Whether the range was still open."""
        if is_open := opened in self._spanning:
            self._spanning.remove(opened)
        return is_open

    def _enter(self, module: Module, args: tuple[Any, ...]) -> None:
        if torch.compiler.is_compiling() or threading.get_ident() != self._thread:
            return
        if id(module) not in self._called:
            self._meet(module, args)
        opened = ProfilerRange(self._labels[id(module)])
        self._open.append(opened)
        opened.__enter__()

    def _leave(self, module: Module, args: Any, result: Any) -> None:
        if not torch.compiler.is_compiling() and threading.get_ident() == self._thread and self._open:
            self._open.pop().__exit__(None, None, None)

    def _meet(self, module: Module, args: tuple[Any, ...]) -> None:
        self._called.add(id(module))
        self._graphs += [weakref.ref(arg) for arg in args if _is_graph(arg)]
        if id(module) in self._labels:
            return
        kind = type(module).__name__
        namesakes = sum(type(root).__name__ == kind for root in self._roots)
        root_name = f"{kind}#{namesakes + 1}" if namesakes else kind
        self._roots.append(module)
        for path, inner in module.named_modules(prefix=root_name):
            if id(inner) not in self._labels:
                self._labels[id(inner)] = f"{parts.MODULE}{len(self._modules)} {_UNSAFE_IN_A_TRACE.sub('_', path)}"
                self._modules.append((path, inner))

    def modules(self) -> list[Json]:
        """For each number, the module's name. A graph layer that ran also has its kernel, or why it has none."""
        rows = {}
        if "gcnrt.nn" in sys.modules or "torch_geometric" in sys.modules:  # Else there is no graph layer.
            rows = {id(root.get_submodule(row.name)): row for root in self._roots for row in gcnrt.report(root)}
        described = []
        for name, module in self._modules:
            row = rows.get(id(module)) if id(module) in self._called else None
            verdict = {} if row is None else {key: getattr(row, key) for key in ("kernel", "reason", "falls_back")}
            if row is not None and row.details:
                verdict["reason"] = " ".join([row.reason, *(f"{each}." for each in row.details)])
            described.append({"name": name, "type": type(module).__name__, "is_graph_layer": bool(verdict), **verdict})
        return described

    def graph_references(self) -> "list[weakref.ref[Any]]":
        """The Graphs and edge lists that modules were first called with."""
        return self._graphs


def _is_graph(arg: Any) -> bool:
    if isinstance(arg, torch.Tensor):
        return arg.layout == torch.strided and arg.dtype == torch.int64 and arg.dim() == 2 and len(arg) == 2
    return isinstance(arg, gcnrt.Graph)


@contextmanager
def nvtx() -> Iterator[None]:
    """Show modules, operators and gcnrt's own work as NVTX ranges, for Nsight. It needs a GPU and records nothing.

    Example:
        >>> with gcnrt.profiling.nvtx():  # under: nsys profile python train.py
        ...     step()
    """
    if not torch.cuda.is_available():
        raise RuntimeError("NVTX ranges need a GPU, but torch sees none; gcnrt.profile() works on the CPU")
    with torch.autograd.profiler.emit_nvtx(), Marker().installed():
        yield
