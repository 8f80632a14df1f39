"""A message function with a named reduction, for layers that have their own code to fall back on."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from gcnrt.compiler.batches import Data
from gcnrt.compiler.cache import Compilations
from gcnrt.compiler.errors import Untraceable
from gcnrt.compiler.programs import Program
from gcnrt.graph.graph import Graph
from gcnrt.graph.inputs import check_one_of

_METHODS = {"sum": "sum", "mean": "mean", "max": "amax", "min": "amin"}


def compile_messages(message: Callable[[Any], Tensor], reduce: str = "sum") -> "CompiledMessages":
    """`message(edges)` gives one [E, ...] tensor, and `reduce` is "sum", "mean", "max" or "min", with PyG's gradients.

    The function may read `edges.context`, which is guarded as a closure is, and call `softmax_over_incoming`.

    Example:
        >>> messages, call = compile_messages(lambda edges: edges.src["x"], "max"), (graph, {"x": x}, {}, {})
        >>> program, weights = messages.find(*call)
        >>> y = program.run(*call, weights)["result"]
    """
    check_one_of("reduce", reduce, tuple(_METHODS))
    return CompiledMessages(message, reduce)


def _message(message: Callable[[Any], Tensor], edges: Any) -> Data:
    return {"message": message(edges)}


def _reduce(method: str, nodes: Any) -> Data:
    return {"result": getattr(nodes.mailbox["message"], method)(dim=1)}


class CompiledMessages:
    """Raises Untraceable where `fuse` would interpret."""

    _gcnrt_opaque = True  # Not part of the state that functions read.

    def __init__(self, message: Callable[[Any], Tensor], reduce: str) -> None:
        self._functions = functools.partial(_message, message), functools.partial(_reduce, _METHODS[reduce]), None
        self._compilations = Compilations(as_pyg=True)

    def find(
        self, graph: Graph, sources: Data, targets: Data, edges: Data, context: Any = None
    ) -> tuple[Program, Sequence[Tensor]]:
        """The program for these arguments, and its weights. Of the graph, only the counts and the device are read."""
        outcome, weights = self._compilations.find(*self._functions, graph, sources, targets, edges, context)
        if not isinstance(outcome, Program):
            raise Untraceable(outcome.reason, outcome.line)
        return outcome, weights
