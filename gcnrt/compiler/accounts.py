"""What the compiler found in a graph, what it became, and what is still made for each edge."""

import math
import operator
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

from torch import fx

from gcnrt.compiler.aten.effects import storage_of
from gcnrt.compiler.aten.graphs import IS_LOOK_UP
from gcnrt.compiler.aten.markers import gather_rows, reduce_rows, softmax_rows
from gcnrt.compiler.aten.nodes import ORIGIN, Size, first, hint_of, is_float, is_ours, name_of, shape_of, value_of
from gcnrt.compiler.aten.programs import LENGTH, PROGRAM
from gcnrt.compiler.aten.tables import sum_of_embeddings
from gcnrt.compiler.errors import Line
from gcnrt.compiler.target import Verdict

_HELPERS = ("checked_types", "segments_of", "linear")  # Operators of ours that move no rows.


class Finding(NamedTuple):
    """Graph work, and the primitives that do it."""

    found: str
    became: tuple[str, ...]
    line: Line | None
    modules: tuple[tuple[str, type], ...]


class EdgeTensor(NamedTuple):
    """An operation whose result has a row for each edge. Inductor may yet fuse it into the next."""

    operation: str
    bytes: int
    line: Line | None


class Break(NamedTuple):
    """Where a trace ends, and Python runs."""

    reason: str
    line: Line | None


@dataclass
class Account:
    """Of one compiled graph."""

    findings: list[Finding] = field(default_factory=list)
    edge_tensors: list[EdgeTensor] = field(default_factory=list)
    edge_bytes_saved: int = 0
    node_bytes_added: int = 0  # For each node, by work that has left the edges.
    edge_bytes_moved: int = 0  # The same, shared out among the edges, where their number is known.
    verdicts: list[Verdict] = field(default_factory=list)
    joined_gemms: list[int] = field(default_factory=list)  # The size of each group.
    repeats: list[int] = field(default_factory=list)  # Of each block that was compiled once.
    code: list[CodeType] = field(default_factory=list)  # Of the user's functions that it stands for.
    without_inductor: str | None = None  # Why, if it was asked for.
    without_replay: str | None = None  # Why, if it runs on a GPU and that was known before compiling.
    replayer: Any = None
    owner: type | None = None  # The class of the module in whose call the trace began.
    has_failed: bool = False  # If so, it runs as Dynamo gave it.

    def net_bytes_saved(self) -> int:
        """For each edge. Work that has moved to the nodes is less work, so it never cancels the whole saving."""
        return min(self.edge_bytes_saved, max(self.edge_bytes_saved - self.edge_bytes_moved, 1))

    def summary(self) -> str:
        """It counts every tensor with a row for each edge that the graph makes, rewritten or not."""
        left, primitives = sum(each.bytes for each in self.edge_tensors), (p for f in self.findings for p in f.became)
        text = f"{', '.join(dict.fromkeys(primitives))}; it makes {left:,} bytes for each edge"
        text += f", in place of {left + self.edge_bytes_saved:,}"
        largest = max(self.edge_tensors, key=lambda each: each.bytes, default=None)
        text += "" if largest is None else f", the most in {largest.operation}{at(largest.line)}"
        return f"{text}; for each node it adds {self.node_bytes_added:,}" if self.node_bytes_added else text

    def read(self, graph: fx.Graph, written: list[fx.Node]) -> None:
        """Once the graph is rewritten. `written` is `made_in` it before that."""
        lengths = {shape_of(first(node))[1] for node in graph.nodes if _has_edges(node)}
        left = [tensor for node in made_in(graph) for tensor in _edge_tensors(node, lengths)]
        for node in graph.nodes:
            if (finding := _finding(node)) is not None:
                self.findings.append(Finding(*finding, *node.meta[ORIGIN][:2]))
            if program := node.meta.get(PROGRAM):
                self.verdicts += program.verdicts
                added = max(program.after.node_bytes - program.before.node_bytes, 0)
                self.node_bytes_added += added
                self.edge_bytes_moved += int(added / program.degree) if program.degree else 0
        before = sum(tensor.bytes for node in written for tensor in _edge_tensors(node, lengths))
        self.edge_tensors += left
        self.edge_bytes_saved += before - sum(tensor.bytes for tensor in left)


def made_in(graph: fx.Graph) -> list[fx.Node]:
    """The programs, and the other calls whose results are new floating-point tensors."""

    def is_new(node: fx.Node) -> bool:
        is_part = node.target is operator.getitem and PROGRAM in first(node).meta
        return is_float(node) and not is_part and storage_of(node) not in map(storage_of, node.all_input_nodes)

    return [node for node in graph.nodes if node.op == "call_function" and (PROGRAM in node.meta or is_new(node))]


def at(line: Line | None) -> str:
    return "" if line is None else f" at {os.path.basename(line.file)}:{line.number}"


def _has_edges(node: fx.Node) -> bool:
    if node.meta.get(IS_LOOK_UP):
        return any(PROGRAM in user.meta for user in node.users)
    return is_ours(node) and str(node.target).split(".")[1] in ("aggregate", "attention", "edge_map", "edge_softmax")


def _finding(node: fx.Node) -> tuple[str, tuple[str, ...]] | None:
    if LENGTH in node.meta:
        return "a perceptron", ("edge_program",)
    if program := node.meta.get(PROGRAM):
        has_reduction = any(row.operation.startswith("reduce") for row in program.before.rows)
        return "messages" if has_reduction else "work on edges", (*program.after.primitives,) or ("work on nodes",)
    if node.target is sum_of_embeddings:
        return f"a sum of {len(node.args) - 1} embeddings", ("aggregate",)
    if node.target is softmax_rows:
        return "a softmax over groups of rows", ("pool",)
    if node.target is reduce_rows and (len(shape_of(node)) > 1 or node.args[5] != "sum"):
        return f"the {node.args[5]} of groups of rows", ("pool",)
    if is_ours(node) and (name := str(node.target).split(".")[1]) not in _HELPERS:
        return "one of gcnrt's own calls", (name,)
    return None


def _edge_tensors(node: fx.Node, lengths: set[Size]) -> Iterator[EdgeTensor]:
    if LENGTH in node.meta and node.meta[LENGTH] not in lengths:
        return
    if program := node.meta.get(PROGRAM):
        yield from (EdgeTensor(row.operation, row.edge_bytes, row.line) for row in program.after.rows if row.edge_bytes)
    elif not lengths.isdisjoint(shape := shape_of(node)):
        widths = [*map(hint_of, value_of(node).shape)]
        del widths[next(dim for dim, size in enumerate(shape) if size in lengths)]
        name = "gather" if node.target is gather_rows else name_of(node) or getattr(node.target, "__name__", "")
        yield EdgeTensor(name, value_of(node).element_size() * math.prod(filter(None, widths)), node.meta[ORIGIN].line)
