"""Each graph's CSR and its transpose, made once, so that a batch's Graph is only a copy with offsets."""

import torch
from torch import Tensor

import gcnrt
from gcnrt._native import C
from gcnrt.graph.cache import attach
from gcnrt.graph.graph import adopt
from gcnrt.loader.collation.layout import EDGES, NO_TALLY, NODES

_BY_NODE = [EDGES] * 2 + [NO_TALLY] * 3  # Each row's increment.
_BY_EDGE = [NODES] * 4 + [EDGES] * 2


class Adjacency:
    """Of graphs whose [2, E] edges count each one's nodes from 0, given [G] counts of nodes and of edges.

    Attributes:
        fields: the two tables that `adopt_batch` in csrc/torch/collate.cpp describes.
    """

    def __init__(self, local: Tensor, nodes: Tensor, edges: Tensor) -> None:
        owners, count = torch.repeat_interleave(edges), int(nodes.sum())
        if ((local < 0) | (local >= nodes[owners])).any():
            raise IndexError("an edge leaves its graph")
        first_nodes, first_edges = nodes.cumsum(0) - nodes, edges.cumsum(0) - edges
        ends = local + first_nodes[owners]
        by_node = local.new_empty(5, count, dtype=torch.int32)
        by_edge = local.new_empty(6, len(owners), dtype=torch.int32)
        by_edge[:2], by_node[4] = local, ends[0, ends[0] == ends[1]].bincount(minlength=count)
        self._sorted = []
        for side, rows in enumerate((ends[1], ends[0])):
            order, degrees = rows.argsort(stable=True), rows.bincount(minlength=count)
            by_node[side] = degrees.cumsum(0) - degrees - first_edges.repeat_interleave(nodes)
            by_node[2 + side] = degrees
            by_edge[2 + side], by_edge[4 + side] = local[side, order], order - first_edges[owners]
            self._sorted.append(bool((rows.diff() >= 0).all()))
        self.fields = [C.Field(by_node, 1, NODES, True, _BY_NODE), C.Field(by_edge, 1, EDGES, False, _BY_EDGE)]
        self._symmetric = gcnrt.analyze(gcnrt.Graph(ends, count)).symmetric
        self._most_degree, self._most_loops = (int(each.max()) if count else 0 for each in (by_node[2:4], by_node[4]))
        self._reach = int((local[0] - local[1]).abs().median()) if len(owners) else 0

    def attach(self, by_node: Tensor, by_edge: Tensor, edge_index: Tensor) -> None:
        """Gives a batch's edges their Graph, made from the collated `fields`, which it goes on reading."""
        nodes, device = by_node.shape[1] - 1, edge_index.device
        by_node, by_edge = by_node.to(device, non_blocking=True), by_edge.to(device, non_blocking=True)
        facts = self._sorted, self._symmetric, self._most_loops > 1, self._most_degree, self._reach
        attach(edge_index, adopt(C.adopt_batch(by_node, by_edge, *facts), nodes, nodes))
