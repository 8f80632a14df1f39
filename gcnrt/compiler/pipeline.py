"""From functions and one call's arguments to a program, and the guard that says which other calls it serves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import is_autocast
from gcnrt.compiler import guards
from gcnrt.compiler.capture.markers import Entry
from gcnrt.compiler.capture.sizes import SMALL, Sizes
from gcnrt.compiler.capture.trace import Functions, Inputs
from gcnrt.compiler.capture.watch import Watch
from gcnrt.compiler.codegen import generate
from gcnrt.compiler.description import Description, describe_compiled, describe_refusal
from gcnrt.compiler.errors import Line, Untraceable, line_of
from gcnrt.compiler.flow import Flow
from gcnrt.compiler.generality import flow_of
from gcnrt.compiler.listing import Listing, listing_of
from gcnrt.compiler.passes import optimize
from gcnrt.state import Interrupted, Walk, observing

_MODES = ("is_grad_enabled", "is_inference_mode_enabled")  # A trace is made in one mode and run in any.


@dataclass
class Program:
    run: Callable[..., dict[Any, Tensor]]  # Takes (graph, sources, targets, edges, weights).
    before: Listing
    after: Listing
    passes: list[str]

    @property
    def summary(self) -> str:
        saved = self.before.edge_bytes - self.after.edge_bytes
        return f"{', '.join(self.after.primitives)}; {saved} of {self.before.edge_bytes} bytes an edge saved"

    def describe(self) -> Description:
        return describe_compiled(self.before, self.after, self.passes)


@dataclass
class Refusal:
    """Why there is no program. It holds no exception, whose traceback would keep the call's tensors alive."""

    reason: str
    line: Line | None

    def __str__(self) -> str:
        return str(Untraceable(self.reason, self.line))

    def describe(self) -> Description:
        return describe_refusal(str(self))


def compile_call(functions: Functions, inputs: Inputs, as_pyg: bool) -> tuple[guards.Guard | None, Program | Refusal]:
    """There is no guard if the functions change what it would check. `as_pyg` breaks ties as PyG does."""
    reads: dict[Entry, None] = {}
    try:
        compiled = _guarded(functions, inputs, as_pyg, reads)
    except Exception as error:  # A fault of ours must not stop a layer that can run literally.
        compiled = None, Refusal(f"compiling it raised {type(error).__name__}: {error}", line_of(error))
    guards.check_reads(reads, inputs)
    return compiled


def _guarded(
    functions: Functions, inputs: Inputs, as_pyg: bool, reads: dict[Entry, None]
) -> tuple[guards.Guard | None, Program | Refusal]:
    walk = guards.start_walk(functions, inputs)
    message, reduce, update = functions
    observed = Functions(_observed(message, walk), _observed(reduce, walk), update and _observed(update, walk))
    while True:
        watch = Watch(sizes := Sizes.above(SMALL, _dimensions(inputs, walk)))
        try:
            outcome: Program | Refusal = _compile(flow_of(observed, inputs, watch, guards.is_square(inputs)), as_pyg)
        except Untraceable as error:
            outcome = Refusal(error.reason, error.line or walk.first_line)
        except Interrupted:
            pass
        finally:
            reads.update(watch.reads)
        if (refusal := _why_unguarded(walk, watch)) is not None:
            return None, refusal
        if sizes == Sizes.above(SMALL, _dimensions(inputs, walk)):  # Or else a weight was as long as a made-up count.
            return guards.finish(walk, watch.reads, inputs, watch.weights), outcome


def _observed(function: Callable[[Any], Any], walk: Walk) -> Callable[[Any], Any]:
    def run(batch: Any) -> Any:
        try:
            with observing(walk, interrupts=True):
                result = function(batch)
        finally:
            walk.undo()
        if walk.change is not None:
            raise Interrupted
        return result

    return run


def _why_unguarded(walk: Walk, watch: Watch) -> Refusal | None:
    if unchecked := walk.unchecked or next((walk.finding(name) for name in _MODES if walk.mentions(name)), None):
        return Refusal(f"it uses {unchecked.name!r}, which can differ from call to call", unchecked.line)
    if (change := walk.change) is not None:
        reason = f"it changes {change.name!r}, which a compiled program would not do again"
        return Refusal(reason, change.line or walk.first_line)
    if walk.values.is_too_large:
        return Refusal("it can reach more Python values than are worth checking on every call", walk.first_line)
    for weight, line in zip(watch.weights, watch.weight_lines, strict=True):
        if id(weight) not in walk.values.variables:
            return Refusal("it uses a tensor that no closure, global or attribute leads to", line)
    return None


def _compile(flow: Flow, as_pyg: bool) -> Program:
    for node in flow.nodes() if as_pyg else ():
        if node.op == "reduce" and node["ties"]:
            node.attrs["ties"] = "pyg"
    before, passes = listing_of(flow), optimize(flow)
    run = generate(flow, is_autocast())
    return Program(run, before, listing_of(flow), passes)


def _dimensions(inputs: Inputs, walk: Walk) -> list[int]:
    given = [value for data in (inputs.sources, inputs.targets, inputs.edges) for value in data.values()]
    given += [tensor for tensor, _, _ in walk.found(Tensor)]
    tensors = (x for x in given if isinstance(x, Tensor) and not torch.nn.parameter.is_lazy(x))
    return [size for x in tensors for size in x.shape]
