"""Writes a lowered flow as one straight-line Python function."""

from collections.abc import Callable
from typing import Any

import torch

from gcnrt._compat import no_autocast
from gcnrt.choice import choose
from gcnrt.compiler.expressions import NAMES, Expressions, operands
from gcnrt.compiler.flow import VIEWS, Flow, Node, Place
from gcnrt.compiler.invariants import invariant_masks
from gcnrt.compiler.passes.patterns import calls
from gcnrt.compiler.runtime.given import kept_masks
from gcnrt.graph import unweighted
from gcnrt.ordering import in_order
from gcnrt.state import Source

VIEW_CALLS = ("select", "slice", "narrow", "chunk", "split", "split_with_sizes", "unbind")


def generate(flow: Flow, has_autocast: bool) -> Callable[..., dict[Any, torch.Tensor]]:
    """`program(graph, sources, targets, edges, weights)`"""
    source = Source(choose=choose, kept_masks=kept_masks, unweighted=unweighted, **NAMES)
    masks = invariant_masks(flow)
    given = [node for node in in_order(masks) if node.op == "input"]
    nodes, body = _schedule(flow, masks), _Body(source)
    body.add(given)
    if masks:
        args = [body.variables[node] for node in given]
        kept = body.assign(f"kept_masks(graph, {source.constant(_maker(given, masks))}, {', '.join(args)})", args)
        body.variables |= {mask: body.assign(f"{kept}[{at}]", [kept]) for at, mask in enumerate(masks)}
    body.add(nodes)
    results = [body.variables[node] for node in flow.outputs.values()]
    lines = [*_type_counts(nodes, source), *_freeing(body.statements, set(results))]
    if has_autocast:  # Its casts are in the flow.
        lines = [f"with {source.constant(no_autocast)}():", *("    " + line for line in lines or ["pass"])]
    results = [
        f"{each}.clone(memory_format=torch.contiguous_format)" if is_borrowed else each
        for each, is_borrowed in zip(results, _borrowed(flow), strict=True)
    ]
    pairs = (f"{source.constant(key)}: {variable}" for key, variable in zip(flow.outputs, results, strict=True))
    start = ["graph, choice = unweighted(graph), choose()"] * flow.has_graph
    source.lines = [*start, *lines, f"return {{{', '.join(pairs)}}}"]
    return source.define("program", "graph, sources, targets, edges, weights")


class _Body:
    """Assignments, each with the variables that it reads."""

    def __init__(self, source: Source) -> None:
        self.variables: dict[Node, str] = {}
        self.statements: list[tuple[str, str, list[str]]] = []
        self._expressions = Expressions(source)
        self._several: dict[str, str] = {}  # The variables of calls with several results, by their expressions.

    def assign(self, expression: str, args: list[str]) -> str:
        self.statements.append((variable := f"t{len(self.statements)}", expression, args))
        return variable

    def add(self, nodes: list[Node]) -> None:
        for node in (node for node in nodes if node not in self.variables):
            args = [self.variables[arg] for arg in operands(node)]
            expression, item = self._expressions.of(node, *args), _item(node)
            if item is not None:
                if expression not in self._several:
                    self._several[expression] = self.assign(expression, args)
                expression, args = f"{self._several[expression]}[{item}]", [self._several[expression]]
            self.variables[node] = self.assign(expression, args)


def _maker(given: list[Node], masks: list[Node]) -> Callable[..., tuple[torch.Tensor, ...]]:
    """A function from the graph and the given inputs to the masks."""
    body = _Body(source := Source(**NAMES))
    body.variables = {node: f"given{at}" for at, node in enumerate(given)}
    parameters = ", ".join(["graph", *body.variables.values()])
    body.add(in_order(masks))
    results = [body.variables[mask] for mask in masks]
    source.lines = [*_freeing(body.statements, set(results)), f"return ({', '.join(results)},)"]
    return source.define("masks", parameters)


def _schedule(flow: Flow, ready: list[Node]) -> list[Node]:
    """What is needed besides the nodes that are `ready`. Random draws and effects keep the order of the source."""
    pinned = sorted((node for node in flow.nodes() if "serial" in node.attrs), key=lambda node: node["serial"])
    nodes = in_order([*pinned, *flow.outputs.values()])
    needed = {*pinned, *flow.outputs.values()}
    for node in reversed(nodes):
        needed.update(operands(node) if node in needed and node not in ready else ())
    return [node for node in nodes if node in needed]


def _borrowed(flow: Flow) -> list[bool]:
    """Which results must be copied for each to be contiguous, and the caller's to change."""
    taken, answers = set(), []
    for node in flow.outputs.values():
        while node.op in ("reshape", "masked", "stand_in") or calls(node, "detach"):
            node = node.args[0]
        is_view = node.op in VIEWS or node.origin is Place.SHARED or calls(node, *VIEW_CALLS)
        is_saved = node.op == "edge_program" and node["program"].results[node["item"]].how in ("max", "min")
        answers.append(is_view or is_saved or node.op in ("input", "weight", "constant", "degree") or node in taken)
        taken.add(node)
    return answers


def _item(node: Node) -> int | None:
    return node["call"].item if "call" in node.attrs else node.attrs.get("item")


def _type_counts(nodes: list[Node], source: Source) -> list[str]:
    """Tables may have rows beyond the graph's types, and not all as many."""
    lines = []
    for place in (Place.NODE_TYPE, Place.EDGE_TYPE):
        tables = [node for node in nodes if node.op == "input" and node.place is place]
        sizes = [f"{node['of']}[{source.constant(node['key'])}].shape[0]" for node in tables]
        lines += [f"{place.name}S = min([{', '.join(sizes)}])"] if sizes else []
    return lines


def _freeing(statements: list[tuple[str, str, list[str]]], results: set[str]) -> list[str]:
    """Each value is let go after its last use, so that only what autograd saves stays."""
    last_use = {arg: at for at, (_, _, args) in enumerate(statements) for arg in args}
    lines = []
    for at, (variable, expression, args) in enumerate(statements):
        dead = [arg for arg in dict.fromkeys(args) if last_use[arg] == at and arg not in results]
        lines.append(f"{variable} = {expression}" + (f"; del {', '.join(dead)}" if dead else ""))
    return lines
