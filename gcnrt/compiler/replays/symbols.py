"""The symbols in a graph's sizes, and how much work they make."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import sympy
import torch
from torch import fx

from gcnrt._dynamo import CHECKPOINT
from gcnrt.compiler.aten.nodes import Size, first, insert, is_plain, name_of, shape_of, size_of, symbols_of, value_of
from gcnrt.compiler.aten.prelude import node_counts

ATTENTION = "scaled_dot_product_attention"
_CACHED_SHARE = 4  # A gather along edges takes the time of writing this part of its rows.


def layout_of(node: fx.Node) -> Any:
    """(shape, strides) for a tensor, and otherwise its value."""
    return (shape_of(node), tuple(map(size_of, value_of(node).stride()))) if is_plain(node) else size_of(node)


def symbols_among(inputs: Iterable[fx.Node]) -> list[Size]:
    found: dict[Size, None] = {}
    for layout in map(layout_of, inputs):
        for size in (*layout[0], *layout[1]) if isinstance(layout, tuple) else (layout,):
            found |= dict.fromkeys(sorted(symbols_of(size), key=str))
    return [*found]


def places_of(inputs: Sequence[fx.Node]) -> dict[Size, tuple[int, int | None]]:
    """For each size, an input that is it, or else an input and the dimension that has it."""
    dims = {
        size: (at, dim) for at, each in enumerate(inputs) if is_plain(each) for dim, size in enumerate(shape_of(each))
    }
    return dims | {size_of(each): (at, None) for at, each in enumerate(inputs) if not is_plain(each)}


def reader_of(inputs: Sequence[fx.Node], symbols: Sequence[Size]) -> Callable[[Sequence[Any]], tuple[int, ...]]:
    places = [*map(places_of(inputs).__getitem__, symbols)]
    return lambda args: tuple([args[at] if dim is None else args[at].shape[dim] for at, dim in places])


def nodes_of(inputs: Sequence[fx.Node], symbols: Sequence[Size]) -> dict[Size, Any]:
    """One for each symbol, in order. That of a symbol which has given way to another is None."""
    places, found = places_of(inputs), dict[Size, Any]()
    start = next(node for node in inputs[0].graph.nodes if node.op != "placeholder")
    for symbol in symbols:
        at, dim = places.get(symbol, (None, None))
        found[symbol] = None if at is None else inputs[at]
        if dim is not None:
            found[symbol] = insert(start, torch.ops.aten.sym_size.int, found[symbol], dim)
    return found


def work_of(graph: fx.Graph) -> tuple[int, Size]:
    """(the operations that are no views, the bytes that they write)"""
    terms = []
    for node in _with_checkpointed(graph):
        if node.op == "call_function" and is_plain(node) and not getattr(node.target, "is_view", False):
            terms.append(bytes_of(node))
            if node_counts(node) is not None:
                row = sympy.prod(shape_of(node)[1:]) * value_of(node).element_size()
                terms[-1] += shape_of(first(node))[1] * (row // _CACHED_SHARE if isinstance(row, int) else row)
    return len(terms), sympy.Add(*terms)


def _with_checkpointed(graph: fx.Graph) -> Iterator[fx.Node]:
    for node in graph.nodes:
        if node.target is CHECKPOINT and graph.owning_module is not None:
            yield from _with_checkpointed(graph.owning_module.get_submodule(first(node).target).graph)  # type: ignore[arg-type]
        yield node


def bytes_of(node: fx.Node) -> Size:
    """Those of an attention's scores too."""
    shape = shape_of(node)
    columns = shape[-1] + shape_of(node.args[1])[-2] if name_of(node) == ATTENTION else None
    return sympy.prod(shape if columns is None else (*shape[:-1], columns)) * value_of(node).element_size()
