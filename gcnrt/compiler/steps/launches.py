"""Fewer and faster launches, for a graph of decomposed operators that nothing will fuse."""

import operator
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor, fx

from gcnrt._native import C
from gcnrt.compiler.aten.effects import Writes, drop_unused, is_pure, pure
from gcnrt.compiler.aten.markers import from_start
from gcnrt.compiler.aten.nodes import (
    argument,
    calls,
    first,
    is_float,
    is_plain,
    name_of,
    replace,
    shape_of,
    size_of,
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


def choose_kernels(graph: fx.Graph, traced: Collection[fx.Node]) -> None:
    """`traced` are the nodes from before the padding pass. Nothing relies on what their padding holds."""
    written, added = written_in(graph), {*graph.nodes}.difference(traced)
    for node in list(graph.nodes):
        name = name_of(node)
        if name in ("view", "_unsafe_view") and node.target is not aten.view.dtype and base_of(node) not in written:
            node.target = aten.reshape.default  # A rewritten operand may have other strides.
        elif name in ("index_put", "_unsafe_index_put") and _adds_rows(node):
            replace(node, _add_rows, first(node), argument(node, "indices")[0], argument(node, "values"))
        elif name in ("mm", "addmm") and is_float(node) and not node.kwargs and symbols_of(*shape_of(node.args[-2])):
            if name == "mm" or shape_of(first(node)) == shape_of(node)[1:]:
                replace(node, _multiply, *node.args[-2:], first(node) if name == "addmm" else None)
        elif calls(node, aten.sum.dim_IntList) and _sums_columns(node):
            replace(node, _sum_columns, first(node), bool(argument(node, "keepdim")))
        elif calls(node, aten.where.self) and node in added and _clears_rows(node):
            if (x := argument(node, "self")) not in added and x.op != "placeholder" and base_of(x) is x:
                replace(node, _cleared, x, first(node).args[1])


def autotune(graph: fx.Graph, size_at_capacity: Callable[[Any], Any]) -> None:
    """The GEMMs, which cannot be timed while they are recorded, and which no warm-up call has made at these sizes."""

    def zeros_for(node: Any) -> Tensor:
        layout = size_at_capacity([shape_of(node), [*map(size_of, value_of(node).stride())]])
        return torch.empty_strided(*layout, dtype=value_of(node).dtype, device=value_of(node).device).fill_(0)

    C.set_warming_up(True)
    try:
        for node in graph.find_nodes(op="call_function", target=_multiply):
            _multiply(zeros_for(node.args[0]), zeros_for(node.args[1]), None)
    finally:
        C.set_warming_up(False)


def _sums_columns(node: fx.Node) -> bool:
    return is_float(node) and not node.kwargs and len(shape_of(first(node))) == 2 and argument(node, "dim") == [0]


def _clears_rows(node: fx.Node) -> bool:
    """Whether this `where` of the padding pass puts zeros after the real rows."""
    mask, x, other = (argument(node, name) for name in ("condition", "self", "other"))
    is_zero = calls(other, aten.scalar_tensor.default) and first(other) == 0
    if not (is_zero and is_float(x) and calls(mask, aten.lt.Tensor) and shape_of(x) == shape_of(node)):
        return False
    is_by_position = calls(base_of(first(mask)), torch.ops.prims.iota.default) and shape_of(mask.args[1]) == ()
    return is_by_position and shape_of(mask) == (shape_of(x)[0], *[1] * (len(shape_of(x)) - 1))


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
def _sum_columns(x: Tensor, keepdim: bool) -> Tensor:
    sums = torch.ops.gcnrt_replay.column_sum(x)
    return sums.unsqueeze(0) if keepdim else sums


@pure
def _cleared(x: Tensor, real_rows: Tensor) -> Tensor:
    """In place, which touches the padding alone."""
    torch.ops.gcnrt_replay.clear_padding(x := x.contiguous(), real_rows)
    return x


@pure
def _multiply(x: Tensor, matrix: Tensor, bias: Any) -> Tensor:
    """The layers leave small GEMMs to torch for the host's sake, which a replay need not."""
    return linear(x, matrix.t(), bias)
