"""Joins small GEMMs that share their input or their shape, such as a layer's gates, towers or relations."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import torch
from torch import fx

from gcnrt.compiler.aten.derivatives import needing_gradients, reached_from
from gcnrt.compiler.aten.effects import Writes, drop_unused, is_pure, is_random
from gcnrt.compiler.aten.gemms import Gemm, read_gemm
from gcnrt.compiler.aten.nodes import first, hint_of, insert, name_of, shape_of, value_of
from gcnrt.ops.dense.api import FEWEST_PRODUCTS

aten = torch.ops.aten
FEWEST_TO_STACK = 3  # Stacking the operands of two costs the launch that it saves.


def join_siblings(graph: fx.Graph) -> list[int]:
    """Returns the size of each group."""
    # Joined to one that learns from other results, a GEMM's weight would get zeros in place of None.
    reaches, needing = [reached_from(each) for each in graph.output_node().all_input_nodes], needing_gradients(graph)
    learners = set().union(*reaches)
    writes, sizes = Writes(graph), []
    for start, nodes, end in list(_runs(graph, writes)):
        results: dict[fx.Node, fx.Node] = {}
        gemms = [(node, read_gemm(node, writes) if node in learners else None) for node in nodes]
        for group in _groups(gemms, lambda node: (node in needing, *(node in each for each in reaches))):
            join, before = _side_by_side if group[0].x is group[1].x else _stacked, group[-1].node
            whole = join([each.typed() for each in group], before)
            for at, gemm in enumerate(group):
                part = insert(before, operator.getitem, whole, at)
                results[gemm.node] = insert(before, aten.clone.default, part, memory_format=torch.contiguous_format)
            sizes.append(len(group))
        for old, new in results.items():
            old.replace_all_uses_with(new)
        if results:
            _sort(start, end)
    drop_unused(graph)
    return sizes


def _runs(graph: fx.Graph, writes: Writes) -> Iterator[tuple[fx.Node, list[fx.Node], fx.Node]]:
    """Of nodes that may come in any order, each between the two that may not move."""
    start, run = next(iter(graph.nodes)), list[fx.Node]()
    for node in graph.nodes:
        if (is_pure(node) or is_random(node)) and not writes.touch(node):
            run.append(node)
        else:
            yield start, run, node
            start, run = node, []


def _groups(run: list[tuple[fx.Node, Gemm | None]], gradients_of: Callable[[fx.Node], Hashable]) -> list[list[Gemm]]:
    """GEMMs that have as many others before them cannot depend on each other."""
    depths: dict[fx.Node, int] = {}
    by_input: dict[tuple[Hashable, fx.Node], list[Gemm]] = defaultdict(list)
    for node, gemm in run:
        depths[node] = bool(gemm) + max((depths.get(each, 0) for each in node.all_input_nodes), default=0)
        if gemm and _is_small(gemm):
            by_input[(depths[node], value_of(node).dtype, gradients_of(node)), gemm.x].append(gemm)
    by_shape: dict[Hashable, list[Gemm]] = defaultdict(list)
    for (kind, x), (gemm, *others) in by_input.items():
        if not others and len(shape_of(x)) == 2:
            by_shape[kind, shape_of(x), shape_of(gemm.weight), gemm.bias is None].append(gemm)
    stacks = [each for each in by_shape.values() if len(each) >= FEWEST_TO_STACK]
    return [each for each in by_input.values() if len(each) > 1] + stacks


def _is_small(gemm: Gemm) -> bool:
    """A large one keeps the GPU busy by itself, and joining it would only copy its result."""
    sizes: list[Any] = [*map(hint_of, value_of(gemm.x).shape), shape_of(gemm.weight)[0]]
    return None not in sizes and math.prod(sizes) < FEWEST_PRODUCTS


def _side_by_side(gemms: list[Gemm], before: fx.Node) -> fx.Node:
    weight, bias = insert(before, aten.cat.default, [each.weight for each in gemms]), None
    widths = [shape_of(each.weight)[0] for each in gemms]
    if any(each.bias is not None for each in gemms):
        zeros = [insert(before, aten.new_zeros.default, weight, [width]) for width in widths]
        bias = insert(before, aten.cat.default, [each.bias or zero for each, zero in zip(gemms, zeros, strict=True)])
    y = insert(before, aten.linear.default, gemms[0].x, weight, bias)
    return insert(before, aten.split_with_sizes.default, y, widths, -1)


def _stacked(gemms: list[Gemm], before: fx.Node) -> fx.Node:
    x, weight = (_stack([each[at] for each in gemms], before) for at in (1, 2))
    y = insert(before, aten.bmm.default, x, insert(before, aten.transpose.int, weight, 1, 2))
    if gemms[0].bias is not None:
        bias = insert(before, aten.stack.default, [each.bias for each in gemms])
        y = insert(before, aten.add.Tensor, y, insert(before, aten.unsqueeze.default, bias, 1))
    return insert(before, aten.unbind.int, y)


def _stack(parts: list[Any], before: fx.Node) -> fx.Node:
    """Towers that are the slices of one tensor need no copy, and their gradients no sum."""
    if all(name_of(each) == "select" for each in parts):
        whole, dim, _ = (places := [*map(_place_of, parts)])[0]
        if places == [(whole, dim, at) for at in range(len(parts))] and shape_of(whole)[dim] == len(parts):
            return insert(before, aten.movedim.int, whole, dim, 0)
    return insert(before, aten.stack.default, parts)


def _place_of(part: fx.Node) -> tuple[Any, ...]:
    """Each `x[:, i]` may come with a slice of all the rows."""
    whole = first(part)
    is_whole_slice = name_of(whole) == "slice" and shape_of(whole) == shape_of(first(whole))
    return first(whole) if is_whole_slice else whole, *part.args[1:]


def _sort(start: fx.Node, end: fx.Node) -> None:
    """Puts the nodes between these two after their operands, and otherwise leaves their order."""
    nodes, node = dict[fx.Node, None](), start.next
    while node is not end:
        nodes[node], node = None, node.next
    stack = [(node, False) for node in reversed(nodes)]
    while stack:
        node, is_ready = stack.pop()
        if node in nodes and is_ready:
            del nodes[node]
            end.prepend(node)
        elif node in nodes:
            stack += [(node, True), *((each, False) for each in reversed(node.all_input_nodes))]
