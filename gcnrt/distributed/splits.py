"""A part's edges as two Graphs: the near one needs no halo row, and so runs while those travel."""

from typing import NamedTuple

import torch
from torch import Tensor

from gcnrt.graph import Graph, with_weights


class Split(NamedTuple):
    near: Graph  # From the part's nodes to themselves.
    far: Graph  # From `far_sources`, if any, and then the halo, to `far_targets`.
    near_edges: slice | Tensor  # Positions in the edge list.
    far_edges: slice | Tensor
    far_targets: Tensor
    far_sources: Tensor | None  # None if the far result is to be added to the near one. Otherwise it replaces it.

    def weighted(self, weight: Tensor | None, loop_weight: Tensor | None = None) -> "Split":
        """The same plans with [E] weights and, for a sum, with [N] weights of implied loops."""
        if weight is None:
            return self
        near = with_weights(self.near, weight[self.near_edges].clone(), loop_weight)
        return self._replace(near=near, far=with_weights(self.far, weight[self.far_edges].clone()))


def by_source(edge_index: Tensor, nodes: int, halo: int) -> Split:
    """For sums. Only the edges from the halo, which come last, are far."""
    count = int((edge_index[0] < nodes).sum())
    sources, targets = edge_index[:, count:]
    far_targets, positions = targets.unique(return_inverse=True)
    far = Graph(torch.stack([sources - nodes, positions.int()]), (halo, len(far_targets)))
    return Split(Graph(edge_index[:, :count], nodes), far, slice(count), slice(count, None), far_targets.long(), None)


def by_target(edge_index: Tensor, nodes: int, halo: int) -> Split:
    """For a softmax or a maximum, which need a node's edges together. All are far if one is from the halo.

    The far sources begin with the far targets, so that a loop that attention implies joins a node to itself.
    """
    sources, targets = edge_index.long()
    is_target, is_source = sources.new_zeros(2, nodes + halo, dtype=torch.bool)
    is_target[targets[sources >= nodes]] = True
    near_edges, far_edges = _where(~is_target[targets]), _where(is_target[targets])
    is_source[sources[far_edges]] = True
    far_targets = _where(is_target)
    far_sources = torch.cat([far_targets, _where((is_source & ~is_target)[:nodes])])
    rows = torch.cat([far_sources, torch.arange(nodes, nodes + halo, device=sources.device)])
    position = sources.new_empty(nodes + halo).index_copy_(0, rows, torch.arange(len(rows), device=rows.device))
    far = Graph(position[edge_index[:, far_edges]], (len(rows), len(far_targets)))
    return Split(Graph(edge_index[:, near_edges], nodes), far, near_edges, far_edges, far_targets, far_sources)


def _where(mask: Tensor) -> Tensor:
    return mask.nonzero().flatten()
