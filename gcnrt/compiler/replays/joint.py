"""Judges and pads the forward and backward operators, once AOTAutograd has written them out."""

import functools
import hashlib
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from gcnrt import _dynamo
from gcnrt._compat import Operator, schema_of
from gcnrt.compiler import padding
from gcnrt.compiler.aten.effects import viewed_by, written_by, written_inputs
from gcnrt.compiler.aten.late import finish_pass
from gcnrt.compiler.aten.nodes import Size, argument, first, hint_of, insert, name_of, value_of
from gcnrt.compiler.aten.prelude import NODE_COUNTS
from gcnrt.compiler.padding.editor import tensors_of
from gcnrt.compiler.padding.operators import is_declared
from gcnrt.compiler.replays.scalars import move_numbers, needs_other_device
from gcnrt.compiler.replays.symbols import nodes_of
from gcnrt.replay.plan import SHARES_MEMORY, Verdict

UNJUDGED = Verdict("Inductor did not compile it").encoded()  # The last result, until the pass replaces it.
_MOST_LATE_EDGES = 1 << 17  # Each operator on such edges builds a Graph for itself, in each replay.
_CHECKING = (
    "gcnrt::pool",
    "gcnrt_compiler::group",
    "gcnrt::checked_types",
    "gcnrt::typed_product",
    "gcnrt::typed_outer",
)


@dataclass
class Judge:
    """Compiles the parts of a graph with a JointPass each, and joins their verdicts."""

    symbols: list[Size]
    allowed: list[Size]
    counts: Sequence[Sequence[object]]
    heard: set[int] = field(default_factory=set)

    def compile(self, part: fx.GraphModule, inputs: Sequence[Any]) -> Callable[..., Sequence[Any]]:
        output, written = part.graph.output_node(), written_inputs(part.graph)
        output.args = ((*first(output), UNJUDGED),)
        part.recompile()
        rewrite = JointPass(self.symbols, self.allowed, self.counts, written)
        with _dynamo.joint_pass(rewrite, rewrite.identity()):
            compiled = _dynamo.inductor(part, inputs, finish_pass)

        def run(*args: Any) -> Sequence[Any]:
            *results, verdict = compiled(*args)
            self.heard.add(verdict)
            return results

        return run

    def verdict(self) -> int:
        """Once every part has run."""
        return _joined(frozenset(self.heard))


@functools.cache
def _joined(verdicts: frozenset[int]) -> int:
    reasons, refusals, checks = zip(*map(Verdict.decoded, sorted(verdicts)), strict=True)
    refused = dict(pair for each in refusals for pair in each)
    return Verdict(next(filter(None, reasons), None), [*refused.items()], any(checks)).encoded()


@dataclass
class JointPass:
    """The last inputs are the edge lists, with these counts of sources and targets, and the slack."""

    symbols: list[Size]
    allowed: list[Size]
    counts: Sequence[Sequence[object]]
    written: list[int]

    def identity(self) -> str:
        return f"{_source_hash()} {self.symbols} {self.allowed} {self.counts} {self.written}"

    def __call__(self, graph: fx.Graph) -> None:
        output = graph.output_node()
        end = next((at for at, each in enumerate(first(output)) if type(each) is int and each == UNJUDGED), None)
        if end is None:  # It is a branch or a loop's body.
            return
        *inputs, slack = _dynamo.primals_of(graph)
        for node, counts in zip(reversed(inputs), reversed(self.counts), strict=False):
            node.meta[NODE_COUNTS] = counts
        reasons = (self._obstacle(node, inputs, value_of(slack).device) for node in graph.nodes)
        if (reason := next(filter(None, reasons), None)) is not None:
            verdict = Verdict(reason)
        elif _has_view_remade(first(output)[:end], graph):
            verdict = Verdict(SHARES_MEMORY)
        else:
            checks_late = any(map(_checks_late, graph.nodes))
            move_numbers(graph, value_of(slack))
            symbols = nodes_of(inputs, self.symbols)
            refused = padding.pad(symbols, slack, [each for each in self.allowed if symbols[each] is not None])
            verdict = Verdict(None, [(self.symbols.index(each), why) for each, why in refused.items()], checks_late)
        result: Any = verdict.encoded()
        if _dynamo.is_cut_by_ddp():  # AOTAutograd then fails on a constant among the results.
            result = insert(output, operator.add, result, 0)
        output.args = ([*first(output)[:end], result, *first(output)[end + 1 :]],)

    def _obstacle(self, node: fx.Node, inputs: list[fx.Node], device: torch.device) -> str | None:
        target, tensors = node.target, tensors_of(node)
        if needs_other_device(node, device):
            return f"{target} works with a tensor on another device"
        if node.op != "call_function" or getattr(target, "__module__", None) in _dynamo.OPERATOR_HOMES:
            return None
        if not isinstance(target, Operator) or (target.namespace not in ("aten", "prims") and not is_declared(target)):
            return f"it is not known whether {target} can be"
        if free_unbacked_symbols(tensors) or name_of(node) in ("_local_scalar_dense", "_print"):
            return f"{target} needs the host"
        is_backward = node.meta.get(_dynamo.PASS_OF_NODE) == _dynamo.BACKWARD
        for each in written_by(node):
            if each.op == "placeholder" and (is_backward or each not in [inputs[at] for at in self.written]):
                return "its backward pass, or code that was not traced, writes to an input"
        if _has_late_edges(node) and (hint_of(value_of(argument(node, "edge_index")).shape[1]) or 0) > _MOST_LATE_EDGES:
            return "it makes many edges as it goes, whose Graph would have no plans"
        return None


def _has_view_remade(results: Sequence[Any], graph: fx.Graph) -> bool:
    """AOTAutograd makes a view of an input or of another result anew, from an offset that a gather would not have."""
    updates = [node.args[1] for node in graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)]
    bases = {*_dynamo.primals_of(graph), *updates, *graph.output_node().all_input_nodes}
    return any(not bases.isdisjoint(viewed_by(each)) for each in results)


def _has_late_edges(node: fx.Node) -> bool:
    edges = argument(node, "edge_index") if isinstance(node.target, Operator) else None
    return edges is not None and NODE_COUNTS not in edges.meta


def _checks_late(node: fx.Node) -> bool:
    return isinstance(node.target, Operator) and (schema_of(node.target).name in _CHECKING or _has_late_edges(node))


@functools.cache
def _source_hash() -> str:
    files = sorted([*Path(padding.__file__).parent.glob("*.py"), *Path(__file__).parent.glob("*.py")])
    return hashlib.sha256(b"".join(each.read_bytes() for each in files)).hexdigest()
