"""Finds the trace that serves a call, through Dynamo's guards, and compiles each trace once."""

import functools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx

from gcnrt import _dynamo
from gcnrt._compat import is_autocast, no_dispatch_modes, no_torch_function, no_transforms, popped_function_modes
from gcnrt.compiler import arguments, log
from gcnrt.compiler.accounts import Account
from gcnrt.compiler.annotate.entries import Entry
from gcnrt.compiler.annotate.reader import annotate
from gcnrt.compiler.aten.tracing import can_trace, to_aten
from gcnrt.compiler.batches import Data
from gcnrt.compiler.entrance import Backend, Entrance, own_copy
from gcnrt.compiler.errors import Untraceable, innermost, is_users
from gcnrt.compiler.functions import driver
from gcnrt.compiler.programs import Program, Refusal, compile_flow
from gcnrt.compiler.retries import FAILURES, refusal_for
from gcnrt.compiler.target import target_of
from gcnrt.graph import Graph
from gcnrt.modes import is_eager

# Weights, widths and settings are fixed, and the counts are in no input.
_STATIC = {"automatic_dynamic_shapes": False, "specialize_int": True, "specialize_float": True}
_STATIC |= {_dynamo.REFUSE_FUNCTIONS: True}  # A program may run where a gradient is taken, though its trace did not.
_PLAINLY = _dynamo.apart, no_dispatch_modes, no_transforms, popped_function_modes


class Inputs(NamedTuple):
    """A layer's arguments."""

    graph: Graph
    sources: Data
    targets: Data
    edges: Data
    context: Any = None


@dataclass
class _Trace(Account):
    module: fx.GraphModule | None = None  # Until it is compiled.
    outcome: Program | Refusal | None = None
    reads: Sequence[Entry] = ()


class _Backend(Backend):
    def settings(self, frame: Any, is_first: bool) -> dict[str, Any]:
        return _STATIC

    def __call__(self, module: Any, inputs: Sequence[Any], options: Any = None) -> Callable[..., Any]:
        """The graph gives the positions of its results, in place of them."""
        log.end_trace()
        code = [*filter(is_users, _dynamo.traced_code())]
        if effect := _dynamo.effect_of_trace(module):
            raise Untraceable(f"it {effect[0]}, which a compiled program would not do again", innermost(effect[1]))
        if not can_trace(module):
            raise Untraceable("it uses one of torch.func's transforms, or an optimiser")
        positions = tuple(range(len(module.graph.output_node().args[0])))
        return log.noting(_Trace(code=code, module=to_aten(module, _dynamo.fake_mode(inputs))), lambda *_: positions)


@functools.cache
def _anchor(device: torch.device) -> Tensor:
    with no_dispatch_modes(), torch.inference_mode(False):
        return torch.empty(0, device=device, requires_grad=True)


class Traces:
    """Those of one layer. `as_pyg` breaks ties as PyG does."""

    def __init__(self, as_pyg: bool) -> None:
        with _dynamo.apart():
            self._entrance = Entrance(own_copy(driver.layer), _Backend(False, True), is_whole=True)
        self._as_pyg = as_pyg

    @property
    def count(self) -> int:
        return self._entrance.log.traces

    def find(
        self, functions: Sequence[Any], inputs: Sequence[Any], may_trace: bool
    ) -> tuple[Program | Refusal, Sequence[Any]]:
        """The outcome and its weights. Raises Untraceable if there is no trace."""
        graph, sources, targets, edges, context = inputs = Inputs(*inputs)
        forms = {"sources": (of_sources := driver.forms_of(sources)), "edges": driver.forms_of(edges)}
        forms["targets"] = of_sources if targets is sources else driver.forms_of(targets)
        is_square, found = sources is targets and graph.num_sources == graph.num_targets, list[Any]()

        def note(trace: Account, run: Callable[..., Any], weights: Sequence[Any]) -> Any:
            found.extend((trace, weights))
            return run()

        try:
            with ExitStack() as stack:
                for plainly in () if is_eager() else _PLAINLY:  # Programs serve all modes.
                    stack.enter_context(plainly())
                given = driver.Functions(*functions), forms, context, is_square, _anchor(graph.device)
                positions = self._entrance.call(given, {}, note, may_trace)
                trace, weights = found
                if trace.outcome is None:
                    with no_torch_function():  # No mode of the caller's may see the fake tensors.
                        self._compile(trace, positions, inputs)
        except FAILURES as error:
            raise refusal_for(error) from None
        for kind, of, key in trace.reads:
            arguments.check_read(kind, of, key, getattr(inputs, of)[key], graph)
        return trace.outcome, weights

    def _compile(self, trace: _Trace, positions: dict[Any, int], inputs: Inputs) -> None:
        keys = {of: list(getattr(inputs, of)) for of in ("sources", "targets", "edges")}
        if (module := trace.module) is None:  # Another thread has just done so.
            return
        try:
            flow, trace.reads = annotate(module, keys, positions)
            for node in flow.nodes() if self._as_pyg else ():
                if node.op == "reduce" and node["ties"]:
                    node.attrs["ties"] = "pyg"
            graph = inputs.graph
            flow.target = target_of(graph.device, graph.num_edges, graph.num_targets)
            trace.outcome = compile_flow(flow, is_autocast())
        except Untraceable as error:
            trace.outcome = Refusal(error.reason, error.line)
        except Exception as error:  # A fault of ours must not stop a layer that can run literally.
            trace.outcome = Refusal(f"compiling it raised {log.summary_of(error)}", None)
        trace.module = None
