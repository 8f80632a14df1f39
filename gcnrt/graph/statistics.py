"""A graph's shape in numbers."""

import math
from dataclasses import dataclass

import torch

from gcnrt.graph.access import kept
from gcnrt.graph.graph import Graph, check_graph

NEAR_ROWS = 1024  # About as many rows of features as a multiprocessor's L1 cache holds.
_DENSE_DEGREE = 50
_SKEWED = 1.0


@dataclass(frozen=True)
class Statistics:
    """Degrees count incoming edges.

    Attributes:
        kind: "block-diagonal", "dense", "irregular" or "regular". It is a label: the analyzer costs the numbers.
        skew: the degrees' standard deviation over their mean.
        degree_histogram: (largest degree of the bin, nodes) for each bin, doubling from 0, 1, 2, 4.
        locality: from 0 to 1, about the share of edges whose ends are within 1,024 ids of each other.
        blocks: the runs of consecutive ids that no edge leaves, such as the graphs of a batch. 1 if bipartite.
    """

    nodes: int
    sources: int
    edges: int
    kind: str
    mean_degree: float
    max_degree: int
    skew: float
    degree_histogram: tuple[tuple[int, int], ...]
    empty_rows: int
    self_loops: int
    symmetric: bool
    locality: float
    blocks: int
    largest_block: int


def range_of_types(graph: Graph, of_edges: bool) -> tuple[int, int]:
    """The lowest and the highest of its edges' or its nodes' types, which are read from the device once."""
    types = graph.edge_type if of_edges else graph.node_type
    if types is None or types.numel() == 0:
        return 0, -1
    return kept(graph, ("type range", of_edges), lambda: (int(types.min()), int(types.max())))


def _block_sizes(graph: Graph) -> torch.Tensor:
    nodes = graph.num_targets
    if graph.num_sources != nodes or nodes == 0:
        return torch.tensor([nodes])
    low, high = graph._edge_index.aminmax(dim=0)
    ones = torch.ones(1, dtype=torch.int32, device=graph.device).expand(graph.num_edges)
    # The edges that pass from each node to the next.
    crossing = ones.new_zeros(nodes).index_add_(0, low, ones).index_add_(0, high, ones, alpha=-1).cumsum(0)
    ends = (crossing == 0).nonzero().squeeze(1)
    return ends.diff(prepend=ends.new_full((1,), -1))


def analyze(graph: Graph) -> Statistics:
    """The degrees, skew, locality and block structure of a graph."""
    check_graph(graph)
    stats = graph._with_weights(None)._native().problem(1, torch.float32, False).graph
    degrees, sizes = stats.degrees, _block_sizes(graph)
    mean = stats.edges / max(stats.rows, 1)
    skew = math.sqrt(max(degrees.sum_of_squares / max(stats.rows, 1) - mean**2, 0)) / mean if mean else 0.0
    largest_block = int(sizes.max())
    if len(sizes) > 1 and 4 * largest_block <= stats.rows and stats.edges:
        kind = "dense" if mean >= _DENSE_DEGREE else "block-diagonal"
    elif mean >= _DENSE_DEGREE and mean >= 0.05 * stats.columns:
        kind = "dense"
    else:
        kind = "irregular" if skew >= _SKEWED or stats.natural.share_beyond(NEAR_ROWS) > 0.5 else "regular"
    bins = (degrees.largest - 1).bit_length() + 2 if degrees.largest else 1
    return Statistics(
        nodes=stats.rows,
        sources=stats.columns,
        edges=stats.edges,
        kind=kind,
        mean_degree=mean,
        max_degree=degrees.largest,
        skew=skew,
        degree_histogram=tuple(((1 << index) // 2, count) for index, count in enumerate(degrees.rows[:bins])),
        empty_rows=degrees.rows[0],
        self_loops=stats.loops,
        symmetric=stats.symmetric,
        locality=1 - stats.natural.share_beyond(NEAR_ROWS),
        blocks=len(sizes),
        largest_block=largest_block,
    )
