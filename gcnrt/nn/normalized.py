"""The layers that aggregate with GCN's weights, and what `cached=True` means for them."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import is_autocast, untraced
from gcnrt._pyg import CACHED_ADJ_T, CACHED_EDGE_INDEX
from gcnrt.graph import Graph, has_weights, normalized
from gcnrt.graph.normalization import Loops, Recipe
from gcnrt.graph.weights import frozen, in_pyg_order
from gcnrt.modes import is_leaving_python
from gcnrt.nn.edges import REVERSED, broadcast, read_edges
from gcnrt.nn.linear_layer import LinearLayer
from gcnrt.nn.pyg import SparseTensor
from gcnrt.ops import Propagation
from gcnrt.ops.propagation import LINEAR_REDUCTIONS

# Not 1.0: torch.compile takes a global float for a variable, and then has to trace a second time.
_NO_LOOPS, _UNIT_LOOPS = Recipe("none", 1), Recipe("remaining", 1)


def _recipe(edges: Any, graph: Graph, add_self_loops: bool, improved: bool) -> Recipe:
    """In PyG, what happens to the loops that are there depends on the type of the input."""
    if not add_self_loops:
        return _NO_LOOPS
    weighted = has_weights(graph)
    loops: Loops = "remaining"
    if isinstance(edges, SparseTensor):
        loops, weighted = "replace", weighted or improved
    elif weighted and isinstance(edges, Tensor) and edges.layout != torch.strided:
        loops = "extra"
    return Recipe(loops, 2 if improved else 1) if weighted else _UNIT_LOOPS


class NormalizingLayer(LinearLayer):
    """`cached=True` keeps a Graph in PyG's own attributes, so whatever clears PyG's cache clears ours.

    They hold PyG's form instead once PyG's code has run, and both forms serve the kernels.
    """

    def _normalization(self) -> tuple[bool, bool] | None:
        return (self.add_self_loops, False) if self.normalize else None

    _uses_kernels_on_pair = LinearLayer._uses_kernels  # It takes no pair.

    def _read_graph(self, x: Tensor, edges: Any, weight: Tensor | None, size: Any) -> tuple[Graph, Tensor, Any]:
        state, counts, flip = self.__dict__, (x.shape[-2],) * 2, self.flow == REVERSED
        if (normalization := self._normalization()) is None:
            return read_edges(edges, counts, broadcast(weight, edges), flip), x, x
        slot = CACHED_ADJ_T if isinstance(edges, SparseTensor) else CACHED_EDGE_INDEX
        kept = state.get(slot)
        if kept is None:
            graph = read_edges(edges, counts, weight, flip)
            kept = normalized(graph, _recipe(edges, graph, *normalization))
            if slot in state and state["cached"]:
                setattr(self, slot, frozen(kept))
        elif not isinstance(kept, Graph):
            edges, weight = kept if isinstance(kept, tuple) else (kept, None)
            kept = read_edges(edges, counts, weight, flip)
        return kept, x, x

    def _run_pyg(self, x: Any, *args: Any) -> Tensor:
        with untraced() if is_leaving_python() and not torch.compiler.is_dynamo_compiling() else nullcontext():
            self._convert_cache_for_pyg(getattr(x, "dtype", torch.float32))
        return super()._run_pyg(x, *args)

    def __prepare_scriptable__(self) -> "NormalizingLayer":
        self._convert_cache_for_pyg(next((each.dtype for each in self.parameters()), torch.get_default_dtype()))
        return self

    def _convert_cache_for_pyg(self, dtype: torch.dtype) -> None:
        state = self.__dict__
        if isinstance(state.get(CACHED_EDGE_INDEX), Graph):
            edge_index, weight = in_pyg_order(state[CACHED_EDGE_INDEX], dtype)
            state[CACHED_EDGE_INDEX] = edge_index.flip(0) if self.flow == REVERSED else edge_index, weight
        if isinstance(state.get(CACHED_ADJ_T), Graph):
            nodes = state[CACHED_ADJ_T].num_targets
            (sources, targets), weight = in_pyg_order(state[CACHED_ADJ_T], dtype)
            state[CACHED_ADJ_T] = SparseTensor(row=targets, col=sources, value=weight, sparse_sizes=(nodes, nodes))


class MultiHopLayer(NormalizingLayer):
    """One that aggregates `K` times."""

    def _projects_first(self, propagation: Propagation, x: Tensor, weight: Tensor) -> bool:
        """Whether a linear map goes before the hops. No part of a graph knows which rows those leave out."""
        may = propagation.reduce in LINEAR_REDUCTIONS and not propagation.is_partitioned and not is_autocast()
        return may and not propagation.aggregates_first(x.detach(), weight)  # A draw keeps PyG's order.

    def _noted(self, result: Tensor) -> Tensor:
        return super()._noted(result) if self.K > 0 else result
