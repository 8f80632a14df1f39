"""SAGEConv and GraphConv on a sampled graph: neither the aggregation nor its linear map sees a row without edges."""

from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import is_autocast
from gcnrt.choice import Choice
from gcnrt.graph import Graph, is_live
from gcnrt.graph.leading import is_cut, rows_in_use
from gcnrt.modes import is_eager
from gcnrt.nn.products import LINEAR_REDUCTIONS, as_messages, is_bare
from gcnrt.ops import reduce_neighbours
from gcnrt.ops.dense import project
from gcnrt.ops.primitive import PLAIN_TENSORS
from gcnrt.ops.rooted import rooted


def on_few_rows(
    graph: Graph, x: Tensor, root: Tensor | None, lins: tuple[Any, Any], reduce: str, choice: Choice, first_wins: bool
) -> Tensor | None:
    """lin(reduce(x)) + root_lin(root) for `lins` = (lin, root_lin), or None if the graph's rows are not few.

    They are few if most have no edge, or if a sample was cut to the targets that the next layer reads.
    """
    if not is_eager():
        return None
    part = rows_in_use(graph) or (graph if is_cut(graph) else None)
    lin, root_lin = lins
    if part is None or x.dim() != 2 or not is_bare(lin):
        return None
    if root is not None and not (is_bare(root_lin) and root_lin.bias is None and _is_matrix(root, graph.num_targets)):
        return None
    x = as_messages(x, graph)
    if root is not None and reduce in LINEAR_REDUCTIONS and not is_live(part) and not is_autocast():
        weights = lin.weight, root_lin.weight, lin.bias
        if all(each is None or (type(each) in PLAIN_TENSORS and each.dtype == x.dtype) for each in (x, root, *weights)):
            return rooted(part, x, root, weights, reduce, choice)
    near = project(reduce_neighbours(part, x, reduce, choice, None, first_wins), lin.weight)
    if root is not None:
        y = project(root, root_lin.weight, lin.bias)
    else:
        y = near.new_zeros(graph.num_targets, near.shape[1])
        y = y if lin.bias is None else y.add_(lin.bias)
    y[: part.num_targets] += near
    return y


def _is_matrix(features: Tensor, rows: int) -> bool:
    return features.layout == torch.strided and features.dim() == 2 and len(features) == rows
