"""`x[mask]` waits for the GPU to count the mask. Where later work says what the count must be, it need not."""

import operator

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from gcnrt._dynamo import ASSERT
from gcnrt.compiler.aten.effects import drop_unused
from gcnrt.compiler.aten.nodes import Counts, first, insert, is_plain, name_of, replace, shape_of, value_of

aten = torch.ops.aten


def count_masks_early(graph: fx.Graph) -> None:
    """As in `dense[mask] + x` after `to_dense_batch`. A wrong count is still an error."""
    counts, position = Counts(graph), {node: at for at, node in enumerate(graph.nodes)}
    for node in list(graph.nodes):
        if name_of(node) != "index" or len(node.args[1]) != 1 or not is_plain(mask := node.args[1][0]):  # type: ignore[arg-type, index]
            continue
        size = shape_of(node)[0]
        if value_of(mask).dtype != torch.bool or not value_of(mask).dim() or free_unbacked_symbols(size):
            continue
        if isinstance(count := counts[size], fx.Node) and position[count] > position[node]:
            continue
        is_right = insert(node, aten.eq.Scalar, insert(node, aten.sum.default, mask), count)
        insert(node, ASSERT, is_right, "a mask selects another number of rows than later operations need", value=())
        places = insert(node, aten.unbind.int, insert(node, aten.nonzero_static.default, mask, size=count), 1)
        ids = [insert(node, operator.getitem, places, dim) for dim in range(value_of(mask).dim())]
        replace(node, aten.index.Tensor, first(node), ids)
    drop_unused(graph)
