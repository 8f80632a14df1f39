"""Reads and writes by index. The padding's ids are never followed, and a real id never reaches the padding."""

from typing import Any

import torch
from torch import fx

from gcnrt.compiler.aten.nodes import Size, argument, first, is_plain, name_of, shape_of, value_of
from gcnrt.compiler.padding.editor import Editor, Refused
from gcnrt.compiler.padding.rules import dim_of, rule

aten = torch.ops.aten


def checked(editor: Editor, ids: fx.Node, size: Size, wraps: bool = False, spare: int = 0) -> fx.Node:
    """Ids of `size` rows, counted from the start. A bad one is beyond even the padding and `spare` rows more."""
    if not editor.is_padded(size) and not spare:
        return ids
    count = editor.cast(editor.count(size), value_of(ids).dtype)
    if wraps:
        ids = editor.where(editor.emit(aten.ge.Scalar, ids, 0), ids, editor.emit(aten.add.Tensor, ids, count))
    beyond = _row(editor, ids, size + spare)
    too_large = editor.emit(aten.add.Tensor, ids, editor.emit(aten.sub.Tensor, beyond, count))  # As given, unpadded.
    ids = editor.where(editor.emit(aten.lt.Tensor, ids, count), ids, too_large)
    return editor.where(editor.emit(aten.ge.Scalar, ids, 0), ids, beyond)


def sent_to_spare_row(editor: Editor, ids: fx.Node, size: Size, is_real: fx.Node, wraps: bool = False) -> fx.Node:
    """For a tensor with one row more than `size`, which takes what the padding writes."""
    return editor.where(is_real, checked(editor, ids, size, wraps, spare=1), _row(editor, ids, size))


def without_spare_row(editor: Editor, x: fx.Node, dim: int, size: Size) -> fx.Node:
    return editor.emit(aten.slice.Tensor, x, dim, 0, editor.size(size))


def _with_spare_row(editor: Editor, x: fx.Node, dim: int) -> fx.Node:
    return editor.emit(aten.constant_pad_nd.default, x, [0, 0] * (value_of(x).dim() - 1 - dim) + [0, 1], 0)


def _row(editor: Editor, ids: fx.Node, size: Size) -> fx.Node:
    return editor.constant(editor.size(size), value_of(ids).dtype)


def _safe(editor: Editor, ids: Any, size: Size, wraps: bool = False) -> Any:
    if ids is not None and value_of(ids).dtype not in (torch.int64, torch.int32):
        raise Refused
    return ids and editor.filled(checked(editor, ids, size, wraps), 0)


def _all_safe(editor: Editor, node: fx.Node) -> list[Any]:
    return [_safe(editor, *each, True) for each in zip(argument(node, "indices"), shape_of(first(node)), strict=False)]


@rule("index _unsafe_index")
def index(editor: Editor, node: fx.Node) -> None:
    editor.update(indices=_all_safe(editor, node))


@rule("gather")
def gather(editor: Editor, node: fx.Node) -> None:
    editor.update(index=_safe(editor, argument(node, "index"), shape_of(first(node))[dim_of(node)]))


@rule("embedding")
def embedding(editor: Editor, node: fx.Node) -> None:
    editor.update(indices=_safe(editor, argument(node, "indices"), shape_of(first(node))[0]))


@rule("nonzero_static", sizes="size")
def nonzero(editor: Editor, node: fx.Node) -> None:
    editor.update(self=editor.filled(first(node), 0))


@rule("index_put _unsafe_index_put _unsafe_masked_index_put_accumulate")
def index_put(editor: Editor, node: fx.Node) -> None:
    x, indices, values = first(node), argument(node, "indices"), argument(node, "values")
    dims = [dim for dim, ids in enumerate(indices) if ids is not None]
    if len(dims) == 1 and value_of(indices[dims[0]]).dtype == torch.bool and not shape_of(values):
        return  # It fills by a mask.
    safe, shapes = _all_safe(editor, node), [shape_of(indices[dim]) for dim in dims]
    rank = max(map(len, shapes))
    shape = [next((s[at] for s in shapes if len(s) >= -at and s[at] != 1), 1) for at in range(-rank, 0)]
    if (is_real := editor.real(shape)) is None:
        editor.update(indices=safe)
    elif name_of(node).endswith("accumulate") or argument(node, "accumulate"):
        is_adjacent = dims[-1] - dims[0] + 1 == len(dims)  # If not, the ids' dimensions come first.
        trailing = value_of(x).dim() - len(dims) - (dims[0] if is_adjacent else 0)
        editor.update(indices=safe, values=editor.where(editor.real([*shape, *[1] * trailing]), values, 0))
    else:
        dim, size = dims[0], shape_of(x)[dims[0]]
        safe[dim] = sent_to_spare_row(editor, indices[dim], size, is_real, wraps=True)
        longer = editor.again(self=_with_spare_row(editor, x, dim), indices=safe)
        editor.replace(without_spare_row(editor, longer, dim, size))


@rule("scatter scatter_add scatter_reduce")
def scatter(editor: Editor, node: fx.Node) -> None:
    x, dim, ids, values = first(node), dim_of(node), argument(node, "index"), argument(node, "src")
    size, is_real = shape_of(x)[dim], editor.real(shape_of(ids))
    if is_real is None:
        editor.update(index=checked(editor, ids, size))
    elif name_of(node) == "scatter_add" and is_plain(values) and shape_of(values) == shape_of(ids):
        editor.update(index=_safe(editor, ids, size), src=editor.filled(values, 0))
    else:
        longer = editor.again(self=_with_spare_row(editor, x, dim), index=sent_to_spare_row(editor, ids, size, is_real))
        editor.replace(without_spare_row(editor, longer, dim, size))
