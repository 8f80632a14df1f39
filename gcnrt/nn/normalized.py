"""The layers that aggregate with GCN's weights, and what `cached=True` means for them."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import untraced
from gcnrt._pyg import CACHED_ADJ_T, CACHED_EDGE_INDEX
from gcnrt.graph import Graph, has_weights, normalized
from gcnrt.graph.normalization import Loops, Recipe
from gcnrt.graph.weights import frozen, in_pyg_order
from gcnrt.modes import is_leaving_python
from gcnrt.nn.edges import REVERSED, broadcast, edges_for_pyg, read_edges
from gcnrt.nn.layer import Layer
from gcnrt.nn.pyg import SparseTensor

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


class NormalizingLayer(Layer):
    """`cached=True` keeps a Graph in PyG's own attributes, so whatever clears PyG's cache clears ours.

    They hold PyG's form instead once PyG's code has run, and both forms serve the kernels.
    """

    def _plain_graph(self, x: Tensor, edges: Any, weight: Tensor | None) -> Graph:
        nodes = x.shape[-2]
        return read_edges(edges, (nodes, nodes), broadcast(weight, edges), self.flow == REVERSED)

    def _gcn_graph(self, x: Tensor, edges: Any, weight: Tensor | None, loops: bool, improved: bool = False) -> Graph:
        nodes = x.shape[-2]
        graph = read_edges(edges, (nodes, nodes), weight, self.flow == REVERSED)
        return normalized(graph, _recipe(edges, graph, loops, improved))

    def _cached_graph(self, x: Tensor, edges: Any, weight: Tensor | None, improved: bool = False) -> Graph:
        """For a layer that has the options `normalize`, `add_self_loops` and `cached`."""
        state = self.__dict__
        if not state["normalize"]:
            return self._plain_graph(x, edges, weight)
        slot = CACHED_ADJ_T if isinstance(edges, SparseTensor) else CACHED_EDGE_INDEX
        kept = state[slot]
        if kept is None:
            graph = self._gcn_graph(x, edges, weight, state["add_self_loops"], improved)
            if state["cached"]:
                setattr(self, slot, frozen(graph))
            return graph
        if isinstance(kept, Graph):
            return kept
        return self._plain_graph(x, *kept) if isinstance(kept, tuple) else self._plain_graph(x, kept, None)

    def _for_pyg(self, x: Any, edges: Any, weight: Tensor | None) -> tuple[Any, Tensor | None]:
        """Readies the cache and the arguments for PyG's `forward`."""
        with untraced() if is_leaving_python() and not torch.compiler.is_dynamo_compiling() else nullcontext():
            self._spell_out_cache(getattr(x, "dtype", torch.float32))
        return edges_for_pyg(edges, weight, x)

    def __prepare_scriptable__(self) -> "NormalizingLayer":
        self._spell_out_cache(next((each.dtype for each in self.parameters()), torch.get_default_dtype()))
        return self

    def _spell_out_cache(self, dtype: torch.dtype) -> None:
        state = self.__dict__
        if isinstance(state.get(CACHED_EDGE_INDEX), Graph):
            edge_index, weight = in_pyg_order(state[CACHED_EDGE_INDEX], dtype)
            state[CACHED_EDGE_INDEX] = edge_index.flip(0) if self.flow == REVERSED else edge_index, weight
        if isinstance(state.get(CACHED_ADJ_T), Graph):
            nodes = state[CACHED_ADJ_T].num_targets
            (sources, targets), weight = in_pyg_order(state[CACHED_ADJ_T], dtype)
            state[CACHED_ADJ_T] = SparseTensor(row=targets, col=sources, value=weight, sparse_sizes=(nodes, nodes))
