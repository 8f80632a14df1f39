"""`gcnrt.fuse` and the layer that it returns."""

import warnings
from typing import Any

import torch
from torch import Tensor

from gcnrt.compiler.arguments import both_ends, check_functions
from gcnrt.compiler.batches import Data
from gcnrt.compiler.cache import IS_LAZY, TOO_SMALL, Compilations
from gcnrt.compiler.description import Description
from gcnrt.compiler.errors import InterpretedWarning
from gcnrt.compiler.interpreter import Function, Interpreter
from gcnrt.compiler.programs import Program, Refusal
from gcnrt.graph.graph import Graph

_NO_DATA: Data = {}


def fuse(message: Function, reduce: Function, update: Function | None = None) -> "FusedLayer":
    """Compiles a layer written as DGL's functions. Call it as `layer(graph, ndata, edata=None)`.

    The arguments and results are those of `gcnrt.interpret`, which describes them. The functions are traced on the
    first call, and one compilation serves graphs of any size. Weights in closures, globals and modules get gradients
    and are read afresh on every call. A change to any Python value that the functions read compiles them again.

    What no primitive covers runs on tensors with a row for each edge. Functions that cannot be traced are interpreted,
    with one `InterpretedWarning` that names the line. `layer.describe()` shows what happened.

    Example:
        >>> layer = gcnrt.fuse(
        ...     lambda edges: {"m": edges.src["h"] @ weight}, lambda nodes: {"h": nodes.mailbox["m"].sum(dim=1)}
        ... )
        >>> h = layer(gcnrt.Graph(edge_index, len(x)), {"h": x})["h"]  # [N, in] to [N, out]
    """
    return FusedLayer(message, reduce, update)


class FusedLayer:
    """What `fuse` returns. Keep it: making a new one for each call compiles each time."""

    def __init__(self, message: Function, reduce: Function, update: Function | None = None) -> None:
        check_functions(message, reduce, update)
        self.message, self.reduce, self.update = message, reduce, update
        self._compilations = Compilations()
        self._has_warned = False

    def __call__(self, graph: Graph, ndata: Data | tuple[Data, Data], edata: Data | None = None) -> dict[str, Tensor]:
        """Dicts of [nodes, ...] and [E, ...] tensors to a dict of [targets, ...] ones."""
        if torch.compiler.is_dynamo_compiling():
            return _outside_dynamo(self, graph, ndata, edata)
        sources, targets = both_ends(ndata)
        edges = _NO_DATA if edata is None else edata
        outcome, weights = self._compilations.find(
            self.message, self.reduce, self.update, graph, sources, targets, edges, None
        )
        if isinstance(outcome, Program):
            return outcome.run(graph, *outcome.with_copies(sources, targets), edges, weights)
        try:
            results = Interpreter(self.message, self.reduce, self.update)(graph, ndata, edata)
        except Exception:
            self._compilations.forgive()
            raise
        self._warn(outcome)  # Not before: if the functions are simply wrong, their own error says more.
        return results

    @property
    def compilations(self) -> int:
        """How many times the functions have been traced and compiled."""
        return self._compilations.count

    def describe(self, graph: Graph | None = None, ndata: Any = None, edata: Data | None = None) -> Description:
        """The data flow graph before and after the passes, for the latest call or else for these arguments.

        Example:
            >>> print(layer.describe())
            >>> layer.describe().save("layer.svg")
        """
        if graph is not None:
            call = graph, *both_ends(ndata), _NO_DATA if edata is None else edata, None
            self._compilations.find(self.message, self.reduce, self.update, *call)
        if self._compilations.latest is None:
            raise RuntimeError(
                "the layer has not been called, so its shapes are not known; "
                "call it first, or pass describe(graph, ndata, edata)"
            )
        return self._compilations.latest.describe()

    def _warn(self, refusal: Refusal) -> None:
        if not self._has_warned and refusal.reason not in (IS_LAZY, TOO_SMALL):
            self._has_warned = True
            warnings.warn(f"gcnrt.fuse interprets this layer, because {refusal}", InterpretedWarning, stacklevel=3)


_outside_dynamo = torch.compiler.disable(FusedLayer.__call__)
