"""A flow, optimised and written out as Python."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gcnrt.compiler.batches import Data
from gcnrt.compiler.codegen import VIEW_CALLS, generate
from gcnrt.compiler.description import Description, describe_compiled, describe_refusal
from gcnrt.compiler.errors import Line, Untraceable
from gcnrt.compiler.flow import VIEWS, Flow, Node, Place
from gcnrt.compiler.listing import Listing, listing_of
from gcnrt.compiler.passes.patterns import calls
from gcnrt.compiler.passes.pipeline import optimize
from gcnrt.compiler.target import Verdict
from gcnrt.ops.programs.derivatives import gradient_of


@dataclass
class Program:
    run: Callable[..., dict[Any, Tensor]]  # Takes (graph, sources, targets, edges, weights).
    before: Listing
    after: Listing
    passes: list[str]
    verdicts: list[Verdict]
    saved: dict[tuple[str, Any], bool]  # See `_saved`.
    degree: float  # Its Target's.

    def describe(self) -> Description:
        return describe_compiled(self.before, self.after, self.passes, self.verdicts)

    def with_copies(self, sources: Data, targets: Data) -> tuple[Data, Data]:
        """Of the nodes' learned rows that a generated kernel saves, so that `h += ...` may follow the call."""
        if "generate_programs" not in self.passes or not torch.is_grad_enabled():
            return sources, targets

        def copied(data: Data) -> Data:
            saved = {key: x for key, x in data.items() if ("input", key) in self.saved and torch.is_tensor(x)}
            return {**data, **{key: x.clone() for key, x in saved.items() if x.requires_grad}}

        return (copies := copied(sources)), copies if targets is sources else copied(targets)


@dataclass
class Refusal:
    """Why there is no program. It holds no exception, whose traceback would keep the call's tensors alive."""

    reason: str
    line: Line | None

    def __str__(self) -> str:
        return str(Untraceable(self.reason, self.line))

    def describe(self) -> Description:
        return describe_refusal(str(self))


def compile_flow(flow: Flow, has_autocast: bool) -> Program:
    before, as_written = listing_of(flow), _saved(flow, {})
    passes, saved = optimize(flow), _saved(flow, as_written)
    run = generate(flow, has_autocast)
    return Program(run, before, listing_of(flow), passes, flow.verdicts, saved, flow.target.degree)


def _is_view(node: Node) -> bool:
    return node.op in (*VIEWS, "masked", "stand_in") or calls(node, "detach", *VIEW_CALLS)


def _saves_nothing(node: Node) -> bool:
    if node.op in ("aggregate", "edge_map"):
        is_sum = node.attrs.get("how", node.attrs.get("reduce")) not in ("max", "min")
        return (
            is_sum and not node.attrs.get("factors") and node.attrs.get("op") not in ("mul", "div", "dot", "add_relu")
        )
    return _is_view(node) or node.op in ("add", "sub", "cat", "sum", "cast", "broadcast", "softmax")


def _saved_by(node: Node) -> Iterable[Node]:
    if node.op != "edge_program":
        return () if _saves_nothing(node) else node.args
    program = node["program"]
    reads = gradient_of(program, (True,) * len(program.operands), (True,) * len(program.results)).reads
    return (arg for key, arg in enumerate(node.args) if key in reads)


def _saved(flow: Flow, as_written: Container[tuple[str, Any]]) -> dict[tuple[str, Any], bool]:
    """Each "input" or "weight" that it may save for the backward pass, and whether the code as written might not.

    That saves gathered rows, and not the nodes'. An edge program saves whatever it needs to compute its terms again.
    """
    saved: dict[tuple[str, Any], bool] = {}
    for node in flow.nodes():
        is_program = node.op == "edge_program"
        for operand in _saved_by(node):
            while _is_view(operand):
                operand = operand.args[0]
            if operand.op == "input" or (operand.op == "weight" and is_program):
                key = operand.op, operand["key" if operand.op == "input" else "index"]
                is_new = is_program or operand.place is not Place.EDGE or key not in as_written
                saved[key] = saved.get(key, False) or is_new
    return saved
