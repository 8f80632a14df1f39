"""Keeps a gradient None where torch gives None, so that an optimiser leaves the parameter alone.

Inductor's backward pass takes zeros for a result that the loss does not use, and so gives zeros to its parameters.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from gcnrt._compat import base_of
from gcnrt.compiler.aten.derivatives import reached_from
from gcnrt.compiler.aten.nodes import first

_NODES = ("CompiledFunctionBackward", "ReplayedFunctionBackward")


def keeping_none(graph: fx.Graph, run: Callable[..., Any], may_be_unused: bool = False) -> Callable[..., Any]:
    """`run` is the compiled graph. Autograd also visits one whose results later parts use for no gradient at all."""
    inputs = graph.find_nodes(op="placeholder")
    reached = [reached_from(each) for each in first(graph.output_node())]
    sources = [frozenset(at for at, each in enumerate(inputs) if each in found) for found in reached]
    kinds = {each for each in sources if each} | ({frozenset[int]()} if may_be_unused else set())
    if len(kinds) < 2:
        return run
    uncertain = frozenset.union(*kinds) - frozenset.intersection(*kinds)

    def call(*args: Any) -> Any:
        results = run(*args)
        outputs = [(_whole(y), each) for y, each in zip(results, sources, strict=True) if _is_learned(y)]
        node = next((y.grad_fn for y, _ in outputs if type(y.grad_fn).__name__ in _NODES), None)
        if node is not None:
            own = [(y.output_nr, each) for y, each in outputs if y.grad_fn is node]
            edges = [(at, _edge(args[at])) for at in uncertain if _is_learned(args[at])]
            node.register_hook(_Hook(own, edges, [_end(*each) for each in node.next_functions]))
        return results

    return call


def _whole(y: Tensor) -> Tensor:
    """A result that is a view is made again outside the compiled node."""
    return y if (base := base_of(y)) is None else base


def _is_learned(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad and torch.is_grad_enabled()


def _edge(x: Tensor) -> tuple[int, int]:
    return (id(x), 0) if x.grad_fn is None else (id(x.grad_fn), x.output_nr)


def _end(node: Any, number: int) -> tuple[int, int]:
    return id(getattr(node, "variable", node)), number


class _Hook:
    """`outputs` has each one's number and the inputs that it depends on."""

    def __init__(
        self, outputs: list[tuple[int, frozenset[int]]], edges: list[tuple[int, Any]], ends: list[Any]
    ) -> None:
        self._outputs, self._edges, self._ends = outputs, edges, ends

    def __call__(self, grads: Sequence[Tensor | None], given: Sequence[Tensor | None]) -> Any:
        used = {number for number, grad in enumerate(given) if grad is not None}
        if not used <= {number for number, _ in self._outputs}:
            return None
        needed = frozenset().union(*(inputs for number, inputs in self._outputs if number in used))
        unused = {edge for at, edge in self._edges if at not in needed} - {e for at, e in self._edges if at in needed}
        return tuple(None if end in unused else grad for grad, end in zip(grads, self._ends, strict=True))
