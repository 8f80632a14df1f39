"""Fewer and faster launches, for a graph of decomposed operators that nothing will fuse."""

import operator
from typing import Any

import torch
from torch import Tensor, fx

from gcnrt.compiler.aten.effects import Writes, drop_unused, is_pure, pure
from gcnrt.compiler.aten.markers import from_start
from gcnrt.compiler.aten.nodes import (
    argument,
    first,
    is_float,
    is_plain,
    name_of,
    replace,
    shape_of,
    symbols_of,
    value_of,
)
from gcnrt.compiler.aten.prelude import NODE_COUNTS
from gcnrt.compiler.steps.values import base_of, written_in
from gcnrt.ops.dense.api import linear

aten = torch.ops.aten


def share_repeats(graph: fx.Graph) -> None:
    """Each layer works out the same ids, masks and weights from the batch. Two gradients must stay two tensors."""
    writes, written, known = Writes(graph), written_in(graph), dict[str, fx.Node]()
    apart = written | {*map(base_of, graph.output_node().all_input_nodes)}
    apart |= {first(each) for each in apart if each.target is operator.getitem}
    for node in list(graph.nodes):
        is_constant = not writes.touch(node) and written.isdisjoint(map(base_of, node.all_input_nodes))
        if is_pure(node) and is_constant and base_of(node) not in apart:
            key = repr((node.target, node.args, node.kwargs, node.meta.get(NODE_COUNTS)))
            if (same := known.setdefault(key, node)) is not node:
                node.replace_all_uses_with(same)
                graph.erase_node(node)
    drop_unused(graph)


def choose_kernels(graph: fx.Graph) -> None:
    written = written_in(graph)
    for node in list(graph.nodes):
        name = name_of(node)
        if name in ("view", "_unsafe_view") and node.target is not aten.view.dtype and base_of(node) not in written:
            node.target = aten.reshape.default  # A rewritten operand may have other strides.
        elif name in ("index_put", "_unsafe_index_put") and _adds_rows(node):
            replace(node, _add_rows, first(node), argument(node, "indices")[0], argument(node, "values"))
        elif name in ("mm", "addmm") and is_float(node) and not node.kwargs and symbols_of(*shape_of(node.args[-2])):
            if name == "mm" or shape_of(first(node)) == shape_of(node)[1:]:
                replace(node, _multiply, *node.args[-2:], first(node) if name == "addmm" else None)


def _adds_rows(node: fx.Node) -> bool:
    ids, *others = argument(node, "indices")
    if not argument(node, "accumulate") or others or not is_plain(ids) or value_of(ids).dtype == torch.bool:
        return False
    return shape_of(argument(node, "values")) == (*shape_of(ids), *shape_of(node)[1:])


@pure
def _add_rows(x: Tensor, ids: Tensor, rows: Tensor) -> Tensor:
    """`index_put` gives all the rows with one id to one warp, and the padding's have one id."""
    return x.index_add(0, from_start(ids.flatten(), len(x)), rows.reshape(ids.numel(), *x.shape[1:]))


@pure
def _multiply(x: Tensor, matrix: Tensor, bias: Any) -> Tensor:
    """The layers leave small GEMMs to torch for the host's sake, which a replay need not."""
    return linear(x, matrix.t(), bias)
