"""One run of the three functions under `make_fx`."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

from gcnrt import forks
from gcnrt._compat import (
    FakeTensor,
    FakeTensorMode,
    no_dispatch_modes,
    no_torch_function,
    no_transforms,
    set_forward_grad_enabled,
    set_tracing_context,
)
from gcnrt.compiler import arguments
from gcnrt.compiler.batches import Data, EdgeBatch, Fields, NodeBatch
from gcnrt.compiler.capture.effects import refusing_assignments
from gcnrt.compiler.capture.markers import Entry
from gcnrt.compiler.capture.watch import Watch, reason_for
from gcnrt.compiler.errors import Untraceable, line_of
from gcnrt.graph.graph import Graph

_tracing = forks.lock()  # make_fx keeps state for the whole process.
_fake_log = logging.getLogger(FakeTensor.__module__)  # It prints a traceback before it raises.


class Functions(NamedTuple):
    message: Callable[[Any], Data]
    reduce: Callable[[Any], Data]
    update: Callable[[Any], Data] | None = None


class Inputs(NamedTuple):
    """A layer's arguments."""

    graph: Graph
    sources: Data
    targets: Data
    edges: Data
    context: Any = None


@dataclass
class Trace:
    module: torch.fx.GraphModule
    keys: list[Any]  # Of the results.
    watch: Watch


def trace(functions: Functions, inputs: Inputs, watch: Watch) -> Trace:
    """Touches no real tensor and draws no random number. Raises Untraceable, whatever went wrong."""
    keys: list[Any] = []

    def layer(anchor: Any) -> list[Tensor]:
        watch.start(anchor)
        with watch, torch.nn.modules.module.register_module_forward_pre_hook(watch.note_call):
            with refusing_assignments(watch.refuse):
                results = _run(functions, inputs, watch)
            keys.extend(results)
            return list(results.values())

    try:
        with _plain_torch():
            with FakeTensorMode():  # With no ShapeEnv, so that whatever depends on values raises.
                anchor = torch.empty(0, device="cpu")
            module = make_fx(layer, tracing_mode="fake", pre_dispatch=True)(anchor)
    except Exception as error:
        raise watch.refusal or Untraceable(reason_for(error), line_of(error)) from error
    if watch.refusal is not None:
        raise watch.refusal
    return Trace(module, keys, watch)


@contextlib.contextmanager
def _plain_torch() -> Iterator[None]:
    """A trace serves later calls too, so it must not see the modes of the first."""
    with _tracing, no_dispatch_modes(), no_transforms(), set_tracing_context(None):
        with torch.inference_mode(False), torch.enable_grad(), set_forward_grad_enabled(True):
            _fake_log.addFilter(_silence)
            try:
                yield
            finally:
                _fake_log.removeFilter(_silence)


def _silence(record: logging.LogRecord) -> bool:
    return False


def _run(functions: Functions, inputs: Inputs, watch: Watch) -> dict[Any, Tensor]:
    sizes, targets = watch.sizes, _Rows(inputs, watch, watch.sizes.nodes)
    messages = _returned("message", functions.message(_Rows(inputs, watch, sizes.edges).edges()), sizes.edges, "edges")

    def passed_on(kind: str, value: Tensor, *rows: int) -> Tensor:
        with no_torch_function():
            like = (*rows, *value.shape[1:]), value.dtype, value.device
        return watch.enter(Entry(kind), *like, value)

    def mail(key: str) -> Tensor:
        return passed_on("message", messages[key], sizes.nodes, sizes.degree)

    watch.function = "reduce"
    nodes = targets.nodes(Fields("nodes.mailbox", "message's result", messages, mail), {})
    results = _returned("reduce", functions.reduce(nodes), sizes.nodes, "nodes")
    reduced = {key: passed_on("reduced", value, sizes.nodes) for key, value in results.items()}
    if functions.update is None:
        return reduced
    watch.function = "update"
    nodes = targets.nodes(Fields("nodes.mailbox", "the mailbox of update", {}, mail), reduced)
    return _returned("update", functions.update(nodes), sizes.nodes, "nodes")


def _returned(function: str, result: Any, count: int, of: str) -> dict[str, Tensor]:
    with no_torch_function():  # These are not the user's reads of a count.
        return arguments.returned(function, result, count, of)


class _Rows:
    """Makes batches of this many fake rows."""

    def __init__(self, inputs: Inputs, watch: Watch, rows: int) -> None:
        self._inputs, self._watch, self._rows = inputs, watch, rows
        self._common = {"batch_size": lambda: watch.length(rows), "context": inputs.context}

    def edges(self) -> EdgeBatch:
        return EdgeBatch(
            self._fields("edges.src", "data", "sources"),
            self._fields("edges.dst", "data", "targets"),
            self._fields("edges.data", "data", "edges"),
            self._fields("edges.srctype", "type data", "sources"),
            self._fields("edges.dsttype", "type data", "targets"),
            self._fields("edges.type", "type data", "edges"),
            lambda: (self._ids("sources"), self._ids("targets"), self._ids("edges")),
            **self._common,
        )

    def nodes(self, mailbox: Fields, reduced: Data) -> NodeBatch:
        data = self._fields("nodes.data", "data", "targets", reduced)
        by_type = self._fields("nodes.type", "type data", "targets")
        return NodeBatch(mailbox, data, by_type, lambda: self._ids("targets"), **self._common)

    def _ids(self, of: str) -> Tensor:
        with no_torch_function():
            device = self._inputs.graph.device
        return self._watch.enter(Entry("ids", of), (self._rows,), torch.int64, device)

    def _fields(self, name: str, kind: str, of: str, over: Mapping[str, Tensor] | None = None) -> Fields:
        data, over = getattr(self._inputs, of), over or {}

        def read(key: str) -> Tensor:
            if key in over:
                return over[key]
            self._watch.reads[Entry(kind, of, key)] = None
            with no_torch_function():
                value = data[key]
                if not isinstance(value, Tensor) or value.layout != torch.strided or value.dim() == 0:
                    raise Untraceable(f"{name}[{key!r}] is not a dense tensor with rows")
                like = (self._rows, *value.shape[1:]), value.dtype, self._inputs.graph.device
            return self._watch.enter(Entry(kind, of, key), *like)

        return Fields(name, "edata" if of == "edges" else "ndata", {**data, **over}, read)
