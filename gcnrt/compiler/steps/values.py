"""The node that holds each tensor's value. A write to padded memory makes a new one, as the padding pass requires."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from gcnrt.compiler.aten.effects import written_by
from gcnrt.compiler.aten.nodes import argument, first, name_of, value_of
from gcnrt.state import Line

aten = torch.ops.aten
Emit = Callable[..., fx.Node]  # It appends a call to the graph.

_RESHAPES = ("view", "reshape", "squeeze", "unsqueeze", "alias", "detach")
_SCATTERS = {"slice": aten.slice_scatter.default, "select": aten.select_scatter.default}


class Unpaddable(Exception):
    """`problem` follows the line, or else the step, in a sentence."""

    def __init__(self, problem: str, line: Line | None = None) -> None:
        super().__init__(problem)
        self.problem, self.line = problem, line


@dataclass
class Memory:
    is_padded: bool
    is_given: bool = False  # As a part of the batch.
    writes: int = 0


@dataclass
class Value:
    """A view has a `parent`, and its node is made again after each write to their memory."""

    node: fx.Node
    memory: Memory
    parent: "Value | None" = None
    writes: int = 0  # Those that `node` has seen.

    def current(self) -> fx.Node:
        if self.parent is not None and self.writes != self.memory.writes:
            self.node, self.writes = _on(self.node, self.parent.current()), self.memory.writes
        return self.node

    def overwrite(self, new: fx.Node, emit: Emit) -> None:
        """Of padded memory."""
        if self.parent is not None:
            return self.parent.overwrite(_whole_with(self.node, self.parent.current(), new, emit), emit)
        self.node = new
        self.memory.writes += 1


def base_of(node: Any) -> fx.Node:
    """That which made its memory."""
    while _is_view(node) or (node.target is operator.getitem and _is_view(first(node))):
        node = first(node)
    return node


def written_in(graph: fx.Graph) -> set[fx.Node]:
    """The bases that are written in place, all of a fixed size."""
    return {base_of(each) for node in graph.nodes for each in written_by(node)}


def _is_view(node: fx.Node) -> bool:
    return getattr(node.target, "is_view", False)


def _on(view: fx.Node, base: fx.Node) -> fx.Node:
    """The same view of another node. One of several, as from `split`, is an item of a node."""
    operand = base if _is_view(view) else _on(first(view), base)
    new = view.graph.call_function(view.target, (operand, *view.args[1:]), view.kwargs)  # type: ignore[arg-type]
    new.meta = dict(view.meta)
    return new


def _whole_with(view: fx.Node, whole: fx.Node, part: fx.Node, emit: Emit) -> fx.Node:
    name = name_of(view)
    if name in _RESHAPES and value_of(view).dtype == value_of(whole).dtype:
        return emit(aten.reshape.default, part, [*value_of(whole).shape])
    if name in _SCATTERS:
        return emit(_SCATTERS[name], whole, part, *view.args[1:])
    if name == "permute":
        dims: list[Any] = [dim % value_of(view).dim() for dim in argument(view, "dims")]
        return emit(aten.permute.default, part, [*map(dims.index, range(len(dims)))])
    raise Unpaddable(f"writes to a part of the nodes' or edges' rows from `{name or 'split'}`. Write to a clone of it")
