"""Finds the Graph of a raw `edge_index`, so that layers given the same tensor build it once."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from gcnrt._compat import base_of
from gcnrt._native import C
from gcnrt.choice import current
from gcnrt.graph import inputs
from gcnrt.graph.graph import Graph, adopt, is_recording
from gcnrt.graph.identity import IdentityCache, Stamps, queue_stamps
from gcnrt.graph.leading import first_hops, is_prefix
from gcnrt.graph.ready import is_ready
from gcnrt.modes import is_eager

graphs, BUDGET = C.graphs, C.BUDGET
# For the weights or types of one graph. Each layer of a deep model may have its own, or its own use for them.
DERIVED_BUDGET = C.Budget(variants=16, values=16)
_SAMPLE = "sample"  # The key of a graph whose first hops a layer may be given.


def may_cache(tensor: Tensor) -> bool:
    """Whether what a tensor will hold when the kernels run can be checked."""
    return is_eager() and current.cache and (not is_recording(tensor) or C.is_witnessed())


def is_constant(values: Tensor) -> bool:
    """Whether what is made from these values may be kept."""
    return not values.requires_grad and may_cache(values)


def cache_on(graph: Graph, name: str) -> IdentityCache[Any]:
    """One that dies with the graph. Each use has a name of its own."""
    return graph._derived.get(name) or graph._derived.setdefault(name, IdentityCache(DERIVED_BUDGET))


def graph_of(
    edge_index: Tensor, num_nodes: tuple[int, int], edge_weight: Tensor | None = None, flip: bool = False
) -> Graph:
    """The Graph of these edges on (sources, targets) nodes. With `flip`, row 1 holds the sources."""
    if edge_weight is None and is_eager() and current.cache:
        if (graph := C.cached_graph(edge_index, (num_nodes, flip))) is not None:
            return graph
    graph, stamps = graph_and_stamp(edge_index, num_nodes, edge_weight, flip)
    return graph if edge_weight is None else with_given_weights(graph, edge_weight, stamps)


def graph_and_stamp(edge_index: Tensor, num_nodes: tuple[int, int], values: Any, flip: bool) -> tuple[Graph, Stamps]:
    """(the Graph without weights, the stamp of its weights or types if they have one), for one wait."""
    plain = inputs.as_edge_index(edge_index)
    if not may_cache(plain):
        return Graph(plain.flip(0) if flip else plain, num_nodes), ()
    # A slice is a new tensor at every call, so only its sample's checksum can be awaited behind the layer's kernels.
    if not flip and base_of(plain) is not None and (hops := _cut_from_sample(plain, num_nodes)) is not None:
        return hops, ()
    stamps = queue_stamps(plain, values) if has_stamp(values, plain) else queue_stamps(plain)
    return find_graph(edge_index, plain, stamps[0], num_nodes, flip), stamps[1:]


def graphs_of(edge_lists: Sequence[Tensor], counts: Sequence[tuple[int, int]]) -> list[Graph]:
    """The `graph_of` each, for one wait."""
    plains = [inputs.as_edge_index(each) for each in edge_lists]
    if not all(map(may_cache, plains)):
        return [graph_of(*each) for each in zip(edge_lists, counts, strict=True)]
    found = zip(edge_lists, plains, queue_stamps(*plains), counts, strict=True)
    return [find_graph(edges, plain, stamp, nodes, False) for edges, plain, stamp, nodes in found]


def graphs_of_batch(edge_lists: Sequence[Tensor], counts: Sequence[tuple[int, int]]) -> list[Graph] | None:
    """The same, if a loader has brought them all. None if they would have to be built one by one."""

    def is_brought(edges: Tensor, nodes: tuple[int, int]) -> bool:
        if (kept := graphs.unchecked(edges, (nodes, False))) is not None:
            return is_ready(kept[0])
        return (base := base_of(edges)) is not None and graphs.unchecked(base, _SAMPLE) is not None

    if not all(map(is_brought, edge_lists, counts)) or not may_cache(edge_lists[0]) or is_recording(edge_lists[0]):
        return None
    return graphs_of(edge_lists, counts)


def has_stamp(values: Any, edges: Tensor) -> bool:
    """Whether weights or types, not yet checked, are constants that can share the launch that stamps their edges."""
    is_dense = isinstance(values, Tensor) and values.layout == edges.layout
    return is_dense and not values.requires_grad and values.device == edges.device


def find_graph(
    edge_index: Tensor,
    plain: Tensor,
    stamp: Any,
    num_nodes: tuple[int, int],
    flip: bool,
    recognize: Callable[[Callable[[], Graph]], Graph] | None = None,
) -> Graph:
    """For edges that `may_cache`. If the tensor has no Graph, `recognize` finds one or calls its argument for one."""

    def build() -> Graph:
        if flip or not isinstance(stamp, C.Stamp):  # A recording's stamp cannot be read.
            return Graph(plain.flip(0) if flip else plain, num_nodes)
        counts = inputs.node_counts(plain, num_nodes)
        return _cut_from_sample(plain, counts) or adopt(C.shared_structure(plain, stamp, *counts, False), *counts)

    return graphs.get(edge_index, (stamp,), (num_nodes, flip), build if recognize is None else lambda: recognize(build))


def attach(edge_index: Tensor, graph: Graph, flip: bool = False) -> None:
    """Makes `graph_of` find this Graph, which holds the same edges, for as long as the tensor is unchanged."""
    attach_all([edge_index], [graph], flip=flip)


def attach_all(edge_lists: Sequence[Tensor], own: Sequence[Graph], is_sample: bool = False, flip: bool = False) -> None:
    """The first hops of a sample are then found too, through a slice of its tensor. Nothing waits for the GPU."""
    if not may_cache(edge_lists[0]):
        return
    for edge_index, graph, stamp in zip(edge_lists, own, queue_stamps(*edge_lists), strict=True):
        graphs.put(edge_index, (stamp,), ((graph.num_sources, graph.num_targets), flip), graph)
        if is_sample:
            graphs.put(edge_index, (stamp,), _SAMPLE, graph)


def _cut_from_sample(edge_index: Tensor, num_nodes: tuple[int, int]) -> Graph | None:
    whole = edge_index if (base := base_of(edge_index)) is None else base
    if graphs.unchecked(whole, _SAMPLE) is None or not is_prefix(edge_index, whole):
        return None
    sample = C.cached_graph(whole, _SAMPLE)
    return sample and first_hops(sample, edge_index.shape[1], *num_nodes)


def with_given_weights(graph: Graph, edge_weight: Tensor, stamps: Stamps = ()) -> Graph:
    """The graph's edges with a copy of these weights, whose stamp may be at hand. New weights rebuild nothing."""
    weight = inputs.one_for_each("edge_weight", edge_weight, graph.num_edges, "edges", graph.device)

    def build() -> Graph:
        return graph._with_weights(graph._own_copy("edge_weight", weight, graph.num_edges, "edges"))

    if not stamps and not (isinstance(edge_weight, Tensor) and is_constant(weight)):
        return build()
    return cache_on(graph, "weighted").get(edge_weight, stamps or queue_stamps(edge_weight), None, build)
