"""Keeps the nodes that no edge uses out of a weight's gradient, where a layer's steps come in another order than PyG's.

Such a node's row meets a row of zeros there, and zero times NaN or infinity is NaN. These masks serve every mode of
torch. The fused eager calls mend the GEMM's result instead, which copies nothing (csrc/graph/unused_rows.h).
"""

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.graph import edge_list, implies_loops, native_graph
from gcnrt.graph.graph import Graph
from gcnrt.modes import is_eager


def learns(weight: Tensor) -> bool:
    return torch.is_grad_enabled() and weight.requires_grad


def zeroed(rows: Tensor, unused: Tensor | None) -> Tensor:
    """[..., N, F] rows under a bool [N, 1] mask. Another number of rows is left for the aggregation to refuse."""
    return rows if unused is None or rows.shape[-2] != unused.shape[0] else rows.masked_fill(unused, 0)


def unused_by_hop(graph: Graph, hops: int) -> list[Tensor | None]:
    """For k from 1 to `hops`, the nodes that no walk of k edges starts from."""
    unused = unused_rows(graph, True)
    masks = [unused]
    if unused is None:  # Every walk can then go on.
        return masks * hops
    sources, targets = _in_range(edge_list(graph), graph.num_sources)
    for _ in range(1, hops):
        leads_on = (~unused).index_select(0, targets).int()
        unused = leads_on.new_zeros(graph.num_sources, 1).index_add(0, sources, leads_on) == 0
        masks.append(unused)
    return masks[:hops]


def unused_rows(graph: Graph, transposed: bool) -> Tensor | None:
    """The mask of the targets, or sources, that have no edge. None if there is known to be none. It does not wait."""
    if implies_loops(graph):
        return None
    if is_eager():
        return C.unused_rows(native_graph(graph), transposed)
    nodes = graph.num_sources if transposed else graph.num_targets
    ends = _in_range(edge_list(graph)[0 if transposed else 1], nodes)
    return ends.new_ones(nodes, 1, dtype=torch.bool).index_fill(0, ends.long(), False)


def _in_range(ids: Tensor, nodes: int) -> Tensor:
    """A traced or recorded graph is checked when it is aggregated, so a bad index must not be followed here."""
    return ids.clamp(0, max(nodes - 1, 0))
