"""Rewrites of GEMMs in the graphs that Inductor is given, forward and backward. Autograd has been and gone."""

import math

import torch
from torch import fx

from gcnrt.compiler.aten.gemms import is_default_linear
from gcnrt.compiler.aten.late_networks import finish_networks
from gcnrt.compiler.aten.nodes import (
    argument,
    calls,
    first,
    hint_of,
    insert,
    is_float,
    is_ours,
    name_of,
    replace,
    shape_of,
    value_of,
)
from gcnrt.devices import has_kernels
from gcnrt.ops.dense.rules import Linear, finished_linear

aten = torch.ops.aten
_VIEWS = ("view", "reshape", "_unsafe_view")
_LIBRARY_CALLS = ("mm", "bmm", "addmm")
# cuBLAS gives each matrix of a batch to a few thread blocks, however deep it is. One GEMM of all pairs has split-K.
LEAST_DEPTH, MOST_OUTPUTS_OF_ALL_PAIRS = 1024, 1 << 20


def rewrite_gemms(graph: fx.Graph) -> None:
    finish_networks(graph)
    for node in graph.find_nodes(op="call_function", target=aten.bmm.default):
        if _is_deep_batch(node):
            _join_batch(node)
    for node in graph.find_nodes(op="call_function", target=Linear.operator):
        if is_default_linear(node):
            _fuse_epilogue(node)


def _is_deep_batch(node: fx.Node) -> bool:
    """As is the gradient of stacked weights."""
    (count, rows, columns), depth = shape_of(node), hint_of(value_of(first(node)).shape[2]) or 0
    if not is_float(node) or not has_kernels(value_of(node).device) or {*map(type, shape_of(node))} != {int}:
        return False
    return depth >= LEAST_DEPTH and 0 < count * rows * count * columns <= MOST_OUTPUTS_OF_ALL_PAIRS


def _join_batch(node: fx.Node) -> None:
    """The blocks off the diagonal are dropped, so nothing passes from one matrix to another."""
    count, rows, columns = shape_of(node)

    def lines(operand: fx.Node, order: list[int], width: int) -> fx.Node:
        by_depth = insert(node, aten.permute.default, operand, order)
        by_depth = insert(node, aten.clone.default, by_depth, memory_format=torch.contiguous_format)
        return insert(
            node, aten.permute.default, insert(node, aten.view.default, by_depth, [-1, count * width]), [1, 0]
        )

    left, right = lines(first(node), [2, 0, 1], rows), lines(node.all_input_nodes[-1], [1, 0, 2], columns)
    pairs = insert(node, Linear.operator, left, right, None, None, "auto", False)
    blocks = insert(node, aten.view.default, pairs, [count, rows, count, columns])
    blocks = insert(node, aten.permute.default, insert(node, aten.diagonal.default, blocks, 0, 0, 2), [2, 0, 1])
    replace(node, aten.clone.default, blocks, memory_format=torch.contiguous_format)


def _fuse_epilogue(gemm: fx.Node) -> None:
    """Takes a residual and a ReLU into the GEMM, where Inductor would give them a kernel of their own."""
    chain, residual, activation = [gemm], None, "none"
    while len(chain[-1].users) == 1 and _keeps_elements(user := next(iter(chain[-1].users)), gemm):
        others = [each for each in user.args if each is not chain[-1]]
        if calls(user, aten.add.Tensor) and not residual and activation == "none" and _is_residual(others, user):
            residual = others[0]
        elif calls(user, aten.relu.default):
            activation = "relu"
        elif name_of(user) not in _VIEWS:
            break
        chain.append(user)
    steps = [each for each in chain[1:] if name_of(each) not in _VIEWS]
    if not steps or not _is_in_memory(last := steps[-1]) or sum(type(size) is not int for size in shape_of(last)) > 1:
        return
    if residual:
        residual = insert(last, aten.view.default, residual, [-1, shape_of(gemm)[1]], value=value_of(gemm))
    y = insert(last, finished_linear, *gemm.args[:3], residual, activation)
    sizes = [size if type(size) is int else -1 for size in shape_of(last)]
    last.replace_all_uses_with(insert(last, aten.view.default, y, sizes, value=value_of(last)))
    for node in reversed(chain[: chain.index(last) + 1]):
        node.graph.erase_node(node)


def _keeps_elements(node: fx.Node, gemm: fx.Node) -> bool:
    """Whether its result has the GEMM's type, and as many elements in the same order."""
    if not is_float(node) or value_of(node).dtype != value_of(gemm).dtype or type(shape_of(gemm)[1]) is not int:
        return False
    is_ordered = all(hint_of(size) for size in value_of(node).shape) and value_of(node).is_contiguous()
    return is_ordered and math.prod(shape_of(node)) == math.prod(shape_of(gemm))


def _is_residual(others: list[fx.node.Argument], total: fx.Node) -> bool:
    if len(others) != 1 or not isinstance(term := others[0], fx.Node) or argument(total, "alpha") != 1:
        return False
    is_alike = is_float(term) and shape_of(term) == shape_of(total) and value_of(term).dtype == value_of(total).dtype
    return is_alike and value_of(term).is_contiguous() and _is_in_memory(term)


def _is_in_memory(node: fx.Node) -> bool:
    """Whether it is written out in any case. Otherwise Inductor computes it for nothing inside another kernel."""
    while name_of(node) in _VIEWS:
        node = first(node)
    return _is_opaque(node) or _is_read_whole(node)


def _is_read_whole(node: fx.Node) -> bool:
    return any(
        _is_read_whole(user) if name_of(user) in (*_VIEWS, "permute") else _is_opaque(user) for user in node.users
    )


def _is_opaque(node: fx.Node) -> bool:
    return is_ours(node) or node.op in ("placeholder", "output") or name_of(node) in _LIBRARY_CALLS
