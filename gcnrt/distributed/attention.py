"""GATConv over one part. The nodes that have no edge from the halo are attended to while its rows travel."""

from typing import Any

import torch
from torch import Tensor

from gcnrt.distributed.reducer import Reducer
from gcnrt.distributed.splits import by_target
from gcnrt.graph import Graph
from gcnrt.nn.layer import LAST_CALL
from gcnrt.nn.linear_maps import is_bare
from gcnrt.ops.propagation import aggregates_first


def attend_over_part(reducer: Reducer, layer: Any, x: Tensor, root: Tensor | None, edge_attr: Tensor | None) -> Tensor:
    """Only features travel, before or after the projection. Their scores are made again where they arrive."""
    edge_attr, edges = None if layer.lin_edge is None else edge_attr, reducer.edge_index.shape[1]
    if edge_attr is not None and edge_attr.shape[:1] != (edges,):
        raise ValueError(
            f"edge_attr has shape {list(edge_attr.shape)}, but this part has {edges} edges and needs a row for each"
        )
    split, scoring = reducer.unweighted(by_target), layer._scoring("additive")
    lin = layer.lin_src if layer.lin is None else layer.lin
    sends_input = is_bare(lin) and x.layout == torch.strided and aggregates_first(x.shape[1], len(lin.weight), True)

    def values_of(rows: Tensor) -> Tensor:
        return layer._by_head(lin(rows) if sends_input else rows)

    def attend(graph: Graph, edge_ids: Any, query: Tensor, value: Tensor) -> Tensor:
        operands = layer._operands(graph, query, value, None if edge_attr is None else edge_attr[edge_ids])
        return layer._attend(graph, scoring, operands)

    rows = x if sends_input else lin(x)
    rows, wait = (rows, None) if reducer.halo is None else reducer.halo.send(rows)
    value = values_of(rows)
    query = layer._query(x, value, root, len(value))
    y = attend(split.near, split.near_edges, query, value)
    if wait is not None:
        assert split.far_sources is not None
        near_decision = vars(layer).get(LAST_CALL)
        value = torch.cat([value.index_select(0, split.far_sources), values_of(wait())])
        far = attend(split.far, split.far_edges, query.index_select(0, split.far_targets), value)
        y = y.index_copy(0, split.far_targets, far)
        if split.near.num_edges >= split.far.num_edges:  # `report` speaks of the larger.
            vars(layer)[LAST_CALL] = near_decision
    return layer._finish(y, None if layer.res is None or root is None else layer.res(root))
