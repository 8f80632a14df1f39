"""What ops and layers may know of a Graph."""

import operator
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.graph.graph import Graph, is_recording, lasting
from gcnrt.graph.inputs import as_edge_index
from gcnrt.modes import is_eager

T = TypeVar("T")
_MISSING: Any = object()


class OperatorArgs(NamedTuple):
    """A Graph as `torch.ops.gcnrt` takes it. No one may write to the tensors."""

    edge_index: Tensor
    sources: int
    targets: int
    edge_weight: Tensor | None
    loop_weight: Tensor | None
    norm: str


def operator_args(graph: Graph, mean: bool = False) -> OperatorArgs:
    """For the graph's sum, or for the mean of an `explicit` graph."""
    edges = graph._edge_index, graph.num_sources, graph.num_targets
    return OperatorArgs(*edges, graph._weight, graph._loop_weight, "mean" if mean else graph._norm)


def native_graph(graph: Graph, mean: bool = False) -> C.Graph:
    """The same for eager calls into the extension."""
    norm = "mean" if mean else graph._norm
    return graph._derived.get(norm) or graph._native(norm)


def edge_list(graph: Graph) -> Tensor:
    """The graph's own [2, E] integers, without implied loops. No one may write to them."""
    return graph._edge_index


def checked_edges(edge_index: Tensor, num_nodes: int) -> Tensor:
    """int32 [2, E] on the CPU, with every id in range."""
    return edge_list(Graph(as_edge_index(edge_index).cpu(), operator.index(num_nodes)))


def is_normalized(graph: Graph) -> bool:
    """Whether its weights are GCN's."""
    return graph._recipe is not None


def has_weights(graph: Graph) -> bool:
    """Given ones or GCN's."""
    return graph._weight is not None or graph._recipe is not None


def is_live(graph: Graph) -> bool:
    """Whether its weights may be learned or written to, so that autograd must see them and nothing of them is kept."""
    return graph._is_live


def weight_type(graph: Graph) -> torch.dtype | None:
    """The type that the weights given to a layer have in PyG, where it counts towards the result's."""
    weight = graph._given_weight
    return None if weight is None else graph._factor_type or weight.dtype


def implies_loops(graph: Graph) -> bool:
    """Whether each node has a loop, which may not be among the edges."""
    return graph._norm == "gcn_loops" or graph._loop_weight is not None


def may_have_loops(graph: Graph) -> bool:
    """False if the edge list is known to have none."""
    return not is_eager() or graph._structure is None or graph._structure.may_have_loops()


def kept(graph: Graph, key: Hashable, build: Callable[[], T]) -> T:
    """What `build` makes of the graph's edges, once. It dies with the graph, and must not refer to it."""
    value = graph._derived.get(key, _MISSING)
    if value is not _MISSING:
        return value
    if not is_eager() or is_recording(graph._edge_index):
        return build()
    return graph._derived.setdefault(key, lasting(build))
