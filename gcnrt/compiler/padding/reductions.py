"""Reductions and GEMMs, which must leave the padding out."""

import math
import operator

import torch
from torch import fx

from gcnrt.compiler.aten.nodes import argument, first, name_of, shape_of, value_of
from gcnrt.compiler.padding.editor import Editor, Refused
from gcnrt.compiler.padding.rules import rule

aten = torch.ops.aten


def _dims(node: fx.Node) -> list[int]:
    rank, dims = value_of(first(node)).dim(), argument(node, "dim")
    dims = [dims] if isinstance(dims, int) else dims
    return [dim % rank for dim in dims] if dims and rank else [*range(rank)]


def _mixes_padding(editor: Editor, node: fx.Node) -> bool:
    return not set(_dims(node)).isdisjoint(editor.padded_dims(first(node)))


@rule("sum any prod")
def total(editor: Editor, node: fx.Node) -> None:
    editor.update(self=editor.filled(first(node), int(name_of(node) == "prod"), _dims(node)))


@rule("amax amin max min argmax argmin")
def extreme(editor: Editor, node: fx.Node) -> None:
    """Of equal values the first wins, which is a real one."""
    dtype, is_max = value_of(first(node)).dtype, name_of(node).endswith("max")
    if dtype.is_floating_point or dtype == torch.bool:
        least, most = (-math.inf, math.inf) if dtype.is_floating_point else (False, True)
    else:
        least, most = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    inner = shape_of(first(node))[1:]
    if name_of(node).startswith("arg") and argument(node, "dim") is None and editor.is_padded(*inner):
        raise Refused(*inner)  # It would count positions through the padding.
    editor.update(self=editor.filled(first(node), least if is_max else most, _dims(node)))


@rule("mean")
def mean(editor: Editor, node: fx.Node) -> None:
    if _mixes_padding(editor, node):
        x = _widened(editor, first(node), value_of(node).dtype)
        editor.replace(_average(editor, x, _dims(node), bool(argument(node, "keepdim"))))


@rule("var var_mean")
def variance(editor: Editor, node: fx.Node) -> None:
    """In two passes, so that nothing cancels."""
    if not _mixes_padding(editor, node):
        return
    dtype, dims, keeps = value_of(first(node)).dtype, _dims(node), bool(argument(node, "keepdim"))
    x = _widened(editor, first(node), dtype)
    average = _average(editor, x, dims, True)
    centred, correction = editor.emit(aten.sub.Tensor, x, average), argument(node, "correction")
    squares = editor.emit(aten.mul.Tensor, centred, centred)
    results = [_average(editor, squares, dims, keeps, 1 if correction is None else correction)]
    if name_of(node) == "var":
        return editor.replace(results[0])
    results.append(average if keeps else editor.emit(aten.squeeze.dims, average, dims))
    for user in node.users:
        assert user.target is operator.getitem
        user.replace_all_uses_with(editor.cast(results[user.args[1]], dtype))  # type: ignore[index]


def _widened(editor: Editor, x: fx.Node, dtype: torch.dtype) -> fx.Node:
    return editor.cast(x, torch.promote_types(dtype, torch.float32))


def _average(editor: Editor, x: fx.Node, dims: list[int], keeps: bool, correction: float = 0) -> fx.Node:
    count = editor.cast(editor.count(math.prod(shape_of(x)[dim] for dim in dims)), value_of(x).dtype)
    if correction:
        count = editor.emit(aten.clamp_min.default, editor.emit(aten.sub.Tensor, count, correction), 0)
    summed = editor.emit(aten.sum.dim_IntList, editor.filled(x, 0, dims), dims, keeps)
    return editor.emit(aten.div.Tensor, summed, count)


@rule("mm bmm addmm baddbmm")
def gemm(editor: Editor, node: fx.Node) -> None:
    """Both operands are cleared, since either may hold NaN. A weight's gradient is the usual case."""
    at = int("add" in name_of(node))
    if editor.is_padded(shape_of(node.args[at])[-1]):
        for position in (at, at + 1):
            node.update_arg(position, editor.cleared(node.args[position]))
