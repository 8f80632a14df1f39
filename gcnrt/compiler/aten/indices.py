"""Which integer vectors are the same, and which are the two rows of one `edge_index`."""

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import fx

from gcnrt.compiler.aten.nodes import Size, argument, calls, first, is_plain, name_of, shape_of, size_of, value_of

_COPIES = ("alias", "clone", "contiguous", "detach", "to", "_to_copy", "reshape", "view", "flatten", "slice", "expand")
_REPEATS = ("expand", "expand_as", "broadcast_to", "repeat", "contiguous", "clone")
_RESHAPES = ("reshape", "view", "unsqueeze", "view_as")


def is_index(node: Any) -> bool:
    return is_plain(node) and value_of(node).dim() == 1 and value_of(node).dtype in (torch.int64, torch.int32)


def original(node: fx.Node) -> fx.Node:
    """The tensor of which this is a copy, in a type that is no narrower."""
    while name_of(node) in _COPIES and is_plain(source := first(node)) and shape_of(source) == shape_of(node):
        new, old = value_of(node), value_of(source)
        if new.device != old.device or (old.dtype, new.dtype) not in ((new.dtype,) * 2, (torch.int32, torch.int64)):
            break
        node = source
    return node


def lineage(node: fx.Node) -> Iterator[fx.Node]:
    """It, and all that the functions here may take it for a copy or a view of. They hold if none is written to."""
    yield node
    while name_of(node) in (*_COPIES, *_REPEATS, *_RESHAPES, "select", "unbind") or calls(node, operator.getitem):
        yield (node := first(node))


class Slice(NamedTuple):
    """`matrix.select(dim, at)`"""

    matrix: fx.Node
    dim: int
    at: int


def identity(index: fx.Node) -> fx.Node | Slice:
    """Equal for vectors that are known to hold the same ids."""
    index = original(index)
    if name_of(index) == "select":
        whole, dim, at = first(index), argument(index, "dim"), argument(index, "index")
    elif calls(index, operator.getitem) and name_of(first(index)) == "unbind":
        whole, dim, at = first(first(index)), argument(first(index), "dim"), index.args[1]
    else:
        return index
    return Slice(original(whole), dim % 2, at) if is_plain(whole) and type(at) is int else index


class End(NamedTuple):
    """An index, and the number of rows that it points into."""

    ids: fx.Node | Slice
    count: Size  # type: ignore[assignment]

    @staticmethod
    def of(marker: fx.Node) -> "End":
        return End(identity(marker.args[1]), size_of(marker.args[2]))  # type: ignore[arg-type]

    def is_beside(self, other: "End") -> bool:
        """Whether the two are the rows of one [2, E] tensor."""
        mine, theirs = self.ids, other.ids
        if not (isinstance(mine, Slice) and isinstance(theirs, Slice) and mine.matrix is theirs.matrix):
            return False
        return mine.dim == theirs.dim == 0 and shape_of(mine.matrix)[0] == 2 and {mine.at, theirs.at} == {0, 1}


def vector_behind(node: Any, dim: int) -> fx.Node | None:
    """The vector that lies along this dimension, and is repeated along all others."""
    while is_plain(node) and len(shape := shape_of(node)) > 1:
        if name_of(node) not in (*_REPEATS, *_RESHAPES) or not is_plain(first(node)):
            return None
        before = shape_of(first(node))
        if name_of(node) in _REPEATS:
            at = dim + len(before) - len(shape)
        else:
            at = next((at for at, size in enumerate(before) if size != 1), 0)
            if any(size != 1 for sizes, own in ((shape, dim), (before, at)) for size in sizes[:own] + sizes[own + 1 :]):
                return None
        if not 0 <= at < len(before) or before[at] != shape[dim]:
            return None
        node, dim = first(node), at
    return node if is_plain(node) and len(shape_of(node)) == 1 else None
