"""A graph's targets grouped by degree, so that the messages of each group form one dense tensor."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gcnrt.graph import edge_list, kept
from gcnrt.graph.graph import Graph


@dataclass(frozen=True)
class Buckets:
    """There is a bucket for each degree above zero. Nodes within it, and each node's edges, keep their order."""

    sources: Tensor  # [E] int64, in the caller's order.
    targets: Tensor
    degrees: list[int]  # Of each bucket, rising.
    node_counts: list[int]
    edge_counts: list[int]
    nodes: Tensor  # The targets that have messages, bucket by bucket.
    edges: Tensor  # [E] the edges of those nodes, node by node.
    rows: Tensor  # [targets] 1 + each node's place in `nodes`, or 0 if it has no messages.


@torch.compiler.disable
def buckets_of(graph: Graph) -> Buckets:
    """Made once for each Graph."""
    return kept(graph, Buckets, lambda: _build(graph))


def _build(graph: Graph) -> Buckets:
    sources, targets = edge_list(graph).long()
    sorted_degrees, nodes = torch.bincount(targets, minlength=graph.num_targets).sort(stable=True)
    nodes = nodes[sorted_degrees > 0]
    degrees, counts = sorted_degrees[sorted_degrees > 0].unique_consecutive(return_counts=True)
    places = torch.arange(1, len(nodes) + 1, device=graph.device)
    rows = targets.new_zeros(graph.num_targets).index_copy(0, nodes, places)
    edges = rows[targets].argsort(stable=True)
    return Buckets(sources, targets, degrees.tolist(), counts.tolist(), (degrees * counts).tolist(), nodes, edges, rows)
