"""A graph whose edges have types, and its distinct (node, relation) pairs."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.graph import inputs
from gcnrt.graph.access import kept
from gcnrt.graph.cache import cache_on, may_cache
from gcnrt.graph.graph import Graph, is_recording, lasting
from gcnrt.graph.identity import IdentityCache, Stamps, queue_stamps
from gcnrt.graph.ready import made_of, with_sources
from gcnrt.modes import is_eager

T = TypeVar("T")

Listed = tuple[Tensor, Tensor, Tensor]  # The `nodes`, `types` and `of_edges` of Pairs.

SIDES = ("source", "target")
_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def check_types(name: str, types: Any, count: int, of: str, device: torch.device) -> Tensor:
    """`types` as a [count] tensor of integers. Their range is checked when a weight says what it is."""
    types = inputs.one_for_each(name, types, count, of, device)
    if types.dtype not in _INTEGERS:
        raise TypeError(f"{name} holds {types.dtype}, but must hold integers. Convert it with .long()")
    return types


def made_from(
    cache: IdentityCache[T], integers: Tensor, key: Hashable, build: Callable[[], T], stamps: Stamps = ()
) -> T:
    """What `build` makes of a caller's vector of integers, made again only when that has changed."""
    if not may_cache(integers):
        return build()
    return cache.get(integers, stamps or queue_stamps(integers), key, lambda: lasting(build))


class Keeper:
    """Makes things from its own immutable tensors once, in eager code."""

    def __init__(self, sample: Tensor) -> None:
        self._kept: dict[Hashable, Any] = {}
        self._sample = sample
        # What a CUDA graph's recording makes holds nothing until it is replayed, and so serves only that recording.
        self._is_recorded = is_eager() and is_recording(sample)

    def keep(self, key: Hashable, build: Callable[[], T]) -> T:
        if not is_eager():
            return build()
        value = self._kept.get(key)
        if value is None:
            value = lasting(build)
            if is_recording(self._sample) == self._is_recorded:
                self._kept[key] = value
        return value


def can_count(tensor: Tensor) -> bool:
    """Whether a size may depend on this tensor's values, which is not so while it is traced or recorded."""
    return is_eager() and not is_recording(tensor)


def checked_ends(graph: Graph, end: int) -> Tensor:
    """Row `end` of the edge list, for arithmetic. A graph that was made while tracing has not checked it."""
    ends, count = graph._edge_index[end], graph.num_targets if end else graph.num_sources
    if graph._structure is not None:
        return ends
    return torch.ops.gcnrt.checked_types(ends, count, f"edge_index[{end}]", "nodes")


class Pairs(Keeper):
    """The distinct (node, relation) pairs at one end of a graph's edges, sorted by relation and then by node.

    Where they cannot be counted, there are as many as edges: the last is repeated, and the repeats have no edge.

    Attributes:
        nodes, types: [P] int64.
        graph: the same edges in the same order, without weights, with that end's nodes replaced by the pairs.
        of_edges: [E], each edge's pair.
        limit: that of the Relations.
    """

    def __init__(
        self, relations: "Relations", side: str, listed: Listed | None = None, are_edges: bool = False
    ) -> None:
        graph, end = relations.graph, SIDES.index(side)
        super().__init__(graph._edge_index)
        self.side, self.edge_type, self.limit = side, relations.types, relations.limit
        self.num_nodes = graph.num_targets if end else graph.num_sources
        self._base, self._are_edges = graph, are_edges
        self.nodes, self.types, self.of_edges = listed or _distinct(
            checked_ends(graph, end), relations.types, self.num_nodes
        )

    @property
    def count(self) -> int:
        return self.nodes.shape[0]

    @property
    def graph(self) -> Graph:
        def build() -> Graph:
            base = self._base
            if self.side == "source":
                return with_sources(base, self.of_edges, self.count, self._are_edges)
            return made_of(base, (base._edge_index[0], self.of_edges), (base.num_sources, self.count))

        return self.keep("graph", build)

    @property
    def members(self) -> Graph:
        """An edge from each pair to its node."""

        def build() -> Graph:
            each = torch.arange(self.count, dtype=torch.int32, device=self.nodes.device)
            return made_of(self._base, (each, self.nodes), (self.count, self.num_nodes), sorted_row=0)

        return self.keep("members", build)


def _distinct(nodes: Tensor, types: Tensor, num_nodes: int) -> Listed:
    if can_count(nodes):
        return C.distinct_pairs(nodes, types, num_nodes, True)
    return torch.ops.gcnrt.padded_pairs(nodes, types, num_nodes)


class Relations(Keeper):
    """A graph's edges with a type for each, and all that is derived from the two. Weights are no part of it."""

    def __init__(self, graph: Graph, edge_type: Any, limit: int | None = None) -> None:
        super().__init__(graph._edge_index)
        self.limit = limit  # A loader's batch comes with one. All types are then below it, and none is negative.
        self.graph = graph._with_weights(None)  # Another object, so that the graph which keeps this is in no cycle.
        types = check_types("edge_type", edge_type, graph.num_edges, "edges", graph.device)
        self.types = types.to(torch.int64, copy=True)

    def pairs(self, side: str) -> Pairs:
        return self.keep(side, lambda: Pairs(self, side))

    def mean_weights(self, per_relation: bool, dtype: torch.dtype) -> Tensor:
        """[E]: one over the number of edges into the edge's target, of its own relation or of all."""

        def build() -> Tensor:
            if per_relation:
                pairs = self.pairs("target")
                groups, count = pairs.of_edges, pairs.count
            else:  # A recording's skipped edges end at -1.
                groups, count = checked_ends(self.graph, 1).long().clamp(min=0), self.graph.num_targets
            sizes = groups.new_zeros(count).scatter_add(0, groups, torch.ones_like(groups))
            return sizes[groups].to(dtype).reciprocal()

        return self.keep(("mean", per_relation, dtype), build)


def relations_of(graph: Graph, edge_type: Tensor | None = None, stamps: Stamps = ()) -> Relations:
    """The graph's edges with these types, or else with its own. They are found again while neither changes."""
    types = graph.edge_type if edge_type is None else edge_type
    if types is None:
        raise ValueError("the graph has no edge types; make it with gcnrt.Graph(edge_index, edge_type=...)")
    if not is_eager() or not isinstance(types, Tensor) or types.dim() != 1:
        return Relations(graph, types)
    if edge_type is not None:
        return made_from(cache_on(graph, "typed"), edge_type, None, lambda: Relations(graph, edge_type), stamps)
    return kept(graph, Relations, lambda: Relations(graph, types))


def attach_types(graph: Graph, edge_type: Any) -> None:
    """Lets `relations_of` find a batch's types checked, and its target pairs ready. Bad ones are left to a layer."""
    is_vector = (
        type(edge_type) is Tensor and edge_type.layout == torch.strided and edge_type.shape == (graph.num_edges,)
    )
    if not (is_vector and edge_type.dtype in _INTEGERS and graph.num_edges and may_cache(edge_type)):
        return
    relations = relations_of(graph, edge_type)
    least, most = torch.stack(relations.types.aminmax()).tolist()
    if least >= 0:
        relations.limit = most + 1
        pairs = relations.pairs("target")
        for each in pairs.graph, pairs.members:
            C.build_csr(each._native())


def pairs_of(graph: Graph, side: str) -> Pairs:
    """The distinct (node, relation) pairs among the "source" or the "target" ends of a graph that has `edge_type`."""
    if side not in SIDES:
        raise ValueError(f"side is {side!r}, but must be 'source' or 'target'")
    return relations_of(graph).pairs(side)
