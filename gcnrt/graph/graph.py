"""The Graph."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.choice import choose, native_choice
from gcnrt.devices import has_kernels
from gcnrt.graph import inputs
from gcnrt.graph.inputs import NodeCounts
from gcnrt.graph.normalization import Normalized, Recipe, normalize
from gcnrt.modes import is_eager

T = TypeVar("T")

FORMAT_VERSION = 1  # Of a pickled Graph.


def is_recording(tensor: Tensor) -> bool:
    """Whether work on this tensor is being recorded into a CUDA graph, and so not run."""
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()


def lasting(build: Callable[[], T]) -> T:
    """Builds tensors that a later backward pass can save."""
    with torch.inference_mode(False):
        return build()


def _snapshot(values: Tensor) -> Tensor:
    """A copy that later writes cannot reach and a later backward pass can save. Learned values stay as they are."""
    if values.requires_grad:
        return values
    return lasting(lambda: values.clone(memory_format=torch.contiguous_format)) if is_eager() else values.clone()


class Graph:
    """An immutable graph. It owns the plans that kernels prepare for it, which die with it.

    Args:
        edge_index: [2, E] int64 or int32, sources in row 0, in any order. Repeated edges count each time.
        num_nodes: a count, or (sources, targets) for a bipartite graph. By default the largest id + 1.
        edge_weight: [E]. It is copied, unless it requires a gradient: then every aggregation reads it afresh.
        edge_type: [E], kept with the graph.
        node_type: [N], kept with the graph.

    Raises:
        IndexError: for a node id out of range.

    Example:
        >>> graph = gcnrt.Graph(edge_index, num_nodes=x.shape[0]).gcn_norm()
        >>> y = gcnrt.aggregate(graph, x)
    """

    _gcnrt_opaque = True  # Guards know it by identity.

    # An operator's arguments. In eager code the edge list belongs to `_structure`.
    _edge_index: Tensor
    _norm: str
    _weight: Tensor | None
    _loop_weight: Tensor | None
    # What those were made from.
    _given_weight: Tensor | None
    _recipe: Recipe | None
    _factor_type: torch.dtype | None  # If they are a widened product, the type that its factors would give it.
    _is_live: bool  # The weights are the caller's own tensor, so nothing made from them is kept.
    _structure: C.Structure | None
    _derived: dict[Any, Any]
    _parts: dict[Any, Any]  # See leading.py. Graphs of the same edges share it.

    num_sources: int
    num_targets: int
    edge_type: Tensor | None
    node_type: Tensor | None

    def __init__(
        self,
        edge_index: Tensor,
        num_nodes: NodeCounts | None = None,
        edge_weight: Tensor | None = None,
        *,
        edge_type: Tensor | None = None,
        node_type: Tensor | None = None,
    ) -> None:
        edge_index = inputs.as_edge_index(edge_index)
        self.num_sources, self.num_targets = inputs.node_counts(edge_index, num_nodes)
        if is_eager() and has_kernels(edge_index.device):
            self._structure = C.build_structure(edge_index, self.num_sources, self.num_targets)
            self._edge_index = self._structure.edge_index()
        else:
            self._structure, self._edge_index = None, edge_index.clone()  # A compiler drops the copy if it can.
        self._parts = {}
        self.edge_type = self._own_copy("edge_type", edge_type, self.num_edges, "edges")
        self.node_type = self._own_copy("node_type", node_type, self.num_targets, "nodes")
        self._set_weights(self._own_copy("edge_weight", edge_weight, self.num_edges, "edges"), None)

    @classmethod
    def from_csr(
        cls, indptr: Tensor, indices: Tensor, values: Tensor | None = None, num_sources: int | None = None
    ) -> "Graph":
        """From compressed rows: target t gathers from indices[indptr[t]:indptr[t + 1]].

        `indptr` is [targets + 1], and `indices` and the weights in `values` are [E]. It is square by default.
        """
        sources, targets = inputs.expand_offsets(indptr, indices)
        rows = len(indptr) - 1
        try:
            return cls(torch.stack([sources, targets]), (rows if num_sources is None else num_sources, rows), values)
        except IndexError as error:
            raise IndexError(str(error).replace("edge_index[0, ", "indices[")) from None

    @classmethod
    def from_sparse(cls, adj_t: Any) -> "Graph":
        """From a torch.sparse (COO, CSR, CSC) or SciPy matrix of shape [targets, sources].

        Its values get gradients. If they are learned, call this on each step.
        """
        edge_index, values, counts = inputs.sparse_entries(adj_t)
        return cls(edge_index, counts, values)

    @property
    def num_nodes(self) -> NodeCounts:
        """The count, or (sources, targets) if they differ."""
        return self.num_sources if self.num_sources == self.num_targets else (self.num_sources, self.num_targets)

    @property
    def num_edges(self) -> int:
        """The edges given. The loops that `gcn_norm` adds are not stored, and not counted."""
        return self._edge_index.shape[1]

    @property
    def device(self) -> torch.device:
        """Where the edges are, and where features must be."""
        return self._edge_index.device

    def edges(self) -> tuple[Tensor, Tensor | None]:
        """Copies of ([2, E] int64 edge_index, [E] weights or None) as PyG would hold them, added loops included."""
        if self._recipe is None:
            return self._edge_index.to(torch.int64, copy=True), None if self._weight is None else self._weight.clone()
        return self._explicit_edges(None, torch.float32)

    def gcn_norm(self, add_self_loops: bool = True, improved: bool = False) -> "Graph":
        """This graph with GCN's weights, D^-1/2 (A + I) D^-1/2, as PyG's `gcn_norm` gives them.

        A node that has a loop keeps it. `improved` gives added loops the weight 2; as in PyG, it has no effect on a
        graph without weights.
        """
        weighted = self._weight is not None or self._recipe is not None
        return self._normalized(Recipe("remaining" if add_self_loops else "none", 2 if improved and weighted else 1))

    def optimize(self, width: int, dtype: torch.dtype = torch.float32) -> "Graph":
        """Prepares now what reuse would amortise for features of this width: communities, tiles and autotuning."""
        inputs.check_description(dtype, width=width)
        for transposed in (False, True):
            self._native().optimize(width, dtype, transposed, native_choice(choose()))
        return self

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "Graph":
        """The same graph on another device, or this one if it is there already. Learned weights are copied."""
        if isinstance(device, torch.dtype):
            raise TypeError(f"Graph.to takes a device, not {device}: a graph serves features of any type")
        if torch.empty(0, device=device).device == self.device:
            return self
        state = {key: value.to(device) if isinstance(value, Tensor) else value for key, value in self._state().items()}
        graph = Graph.__new__(Graph)
        graph.__setstate__(state)
        return graph

    def __repr__(self) -> str:
        weights = "GCN" if self._recipe is not None else "given" if self._weight is not None else "none"
        return f"Graph(num_nodes={self.num_nodes}, num_edges={self.num_edges}, weights={weights}, device={self.device})"

    def __getstate__(self) -> dict[str, Any]:
        state = self._state()
        weight = self._given_weight
        return state | {
            "edge_index": self._edge_index.clone(),
            "edge_weight": weight if weight is None or weight.is_leaf else weight.detach(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > FORMAT_VERSION:
            raise ValueError(
                f"this Graph was saved in format {state['version']}, "
                f"but this gcnrt reads up to {FORMAT_VERSION}; upgrade gcnrt"
            )
        types = {"edge_type": state["edge_type"], "node_type": state["node_type"]}
        Graph.__init__(self, state["edge_index"], state["num_nodes"], state["edge_weight"], **types)
        if state["gcn_norm"] is not None:
            self._set_weights(self._given_weight, Recipe(*state["gcn_norm"]))

    def _state(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "edge_index": self._edge_index,
            "num_nodes": (self.num_sources, self.num_targets),
            "edge_weight": self._given_weight,
            "gcn_norm": None if self._recipe is None else tuple(self._recipe),
            "edge_type": self.edge_type,
            "node_type": self.node_type,
        }

    def _own_copy(self, name: str, values: Tensor | None, count: int, of: str) -> Tensor | None:
        return None if values is None else _snapshot(inputs.one_for_each(name, values, count, of, self.device))

    def _set_weights(self, weight: Tensor | None, recipe: Recipe | None) -> None:
        self._given_weight, self._recipe, self._factor_type, self._derived = weight, recipe, None, {}
        self._norm, self._weight, self._loop_weight = "none", weight, None
        self._is_live = weight is not None and weight.requires_grad
        if recipe is None:
            return
        if weight is None and recipe.loop_weight == 1 and recipe.loops in ("none", "remaining"):
            self._norm = "gcn" if recipe.loops == "none" else "gcn_loops"
        elif is_eager() and not self._is_live:
            self._weight, self._loop_weight = lasting(lambda: self._normalize(torch.float32))[:2]
        else:
            self._weight, self._loop_weight = self._normalize(torch.float32)[:2]

    def _normalize(self, dtype: torch.dtype) -> Normalized:
        """`dtype` is that of the weights if the graph has none."""
        assert self._recipe is not None
        weight = self._given_weight
        if weight is None:
            weight = torch.ones(self.num_edges, dtype=dtype, device=self.device)
        may_repeat = not is_eager() or self._structure is None or self._structure.may_repeat_loops()
        return normalize(self._edge_index, self.num_targets, weight, self._recipe, may_repeat_loops=may_repeat)

    def _explicit_edges(self, factor: Tensor | None, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """A normalised graph's edges with their loops as ordinary edges. `factor` multiplies the given ones."""
        weight, loop_weight, kept, added = self._normalize(dtype)
        edge_index, weight = self._edge_index.long(), weight if factor is None else weight * factor
        if kept is not None:
            edge_index, weight = edge_index[:, kept], weight[kept]
        if loop_weight is None:
            return edge_index, weight
        nodes = torch.arange(self.num_targets, device=self.device)
        nodes = nodes if added is None else nodes[added]
        return torch.cat([edge_index, nodes.expand(2, -1)], 1), torch.cat([weight, loop_weight[nodes]])

    def _with_weights(self, weight: Tensor | None, recipe: Recipe | None = None) -> "Graph":
        """The same edges, and so the same plans, with other weights. The weights are not copied."""
        graph = Graph.__new__(Graph)
        graph._structure, graph._edge_index, graph._parts = self._structure, self._edge_index, self._parts
        graph.num_sources, graph.num_targets = self.num_sources, self.num_targets
        graph.edge_type, graph.node_type = self.edge_type, self.node_type
        graph._set_weights(weight, recipe)
        return graph

    def _normalized(self, recipe: Recipe) -> "Graph":
        if self.num_sources != self.num_targets:
            raise ValueError(
                f"GCN normalisation needs as many sources as targets, "
                f"but this graph has {self.num_sources} and {self.num_targets}"
            )

        def build() -> Graph:
            plain = self if self._recipe is None else self._explicit(torch.float32)
            graph = plain._with_weights(plain._weight, recipe)
            graph._factor_type = self._factor_type
            return graph

        return self._derive(recipe, build)

    def _explicit(self, dtype: torch.dtype) -> "Graph":
        """A normalised graph as a plain one with weights."""

        def build() -> Graph:
            edge_index, weight = self._explicit_edges(None, dtype)
            return Graph(edge_index, self.num_targets, weight)

        return self._derive(dtype, build)

    def _derive(self, key: Any, build: Callable[[], "Graph"]) -> "Graph":
        """What is made from constant weights in eager code is made once."""
        if not is_eager() or self._is_live:
            return build()
        if key not in self._derived:
            if is_recording(self._edge_index):
                return build()
            self._derived[key] = build()
        return self._derived[key]

    def _native(self, norm: str | None = None) -> C.Graph:
        """For eager calls. `norm` replaces the graph's own."""
        norm = norm or self._norm
        native = self._derived.get(norm)
        if native is None:
            # Detaching sheds the wrappers of a torch.func transform under which the graph was made.
            if self._structure is None:
                self._structure = C.build_structure(self._edge_index.detach(), self.num_sources, self.num_targets)
                self._edge_index = self._structure.edge_index()
            weight = None if self._weight is None else self._weight.detach()
            loop_weight = None if self._loop_weight is None else self._loop_weight.detach()
            native = C.Graph(self._structure, norm, weight, loop_weight)
            if not self._is_live:
                self._derived[norm] = native
        return native


def adopt(structure: C.Structure, sources: int, targets: int) -> Graph:
    """The Graph of a Structure that a loader has made, at no cost on the device."""
    return graph_of_traced(structure.edge_index(), sources, targets, structure)


def graph_of_traced(edge_index: Tensor, sources: int, targets: int, structure: C.Structure | None = None) -> Graph:
    """That of edges which nothing writes to. Without their Structure, each operator that is given them checks them."""
    graph = Graph.__new__(Graph)
    graph._structure, graph._edge_index, graph._parts = structure, edge_index, {}
    graph.num_sources, graph.num_targets = sources, targets
    graph.edge_type = graph.node_type = None
    graph._set_weights(None, None)
    return graph


def check_graph(graph: Any, arguments: str = "edge_index") -> None:
    if not isinstance(graph, Graph):
        raise TypeError(
            f"graph is a {type(graph).__name__}, but must be a gcnrt.Graph; make one with gcnrt.Graph({arguments})"
        )


torch.serialization.add_safe_globals([Graph])
