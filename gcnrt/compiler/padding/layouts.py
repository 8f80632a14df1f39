"""Operators that lay rows out afresh. Where padding would come to lie among the real rows, they become gathers."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import sympy
import torch
from torch import fx

from gcnrt.compiler.aten.nodes import Size, argument, first, name_of, shape_of, size_of, value_of
from gcnrt.compiler.padding.editor import Editor, Refused
from gcnrt.compiler.padding.rules import dim_of, rule

aten = torch.ops.aten


@rule("view reshape _unsafe_view", sizes="size shape")
def reshape(editor: Editor, node: fx.Node) -> None:
    if node.target is aten.view.dtype:
        raise Refused
    old, new = ([size for size in shape_of(each) if size != 1] for each in (first(node), node))
    groups = [group for group in _groups(old, new) if editor.is_padded(*group[1][1:], *group[2][1:])]
    if not groups or 0 in old:
        return
    x = editor.emit(aten.reshape.default, first(node), [*map(editor.size, old)])
    for dim, before, after in reversed(groups):
        x = editor.emit(aten.index.Tensor, x, [*[None] * dim, *_sources(editor, before, after)])
    editor.replace(editor.emit(aten.reshape.default, x, [*map(editor.size, shape_of(node))]))


@rule("as_strided", sizes="size stride")
def as_strided(editor: Editor, node: fx.Node) -> None:
    """Group normalisation's decomposition reshapes each row with it."""
    old, new, rows = value_of(first(node)), value_of(node), shape_of(node)[:1]
    is_reshape = old.is_contiguous() and new.is_contiguous() and size_of(old.numel()) == size_of(new.numel())
    if not is_reshape or argument(node, "storage_offset") is not None or shape_of(first(node))[:1] != rows:
        raise Refused
    if editor.is_padded(*shape_of(first(node))[1:], *shape_of(node)[1:]):
        raise Refused
    editor.replace(editor.emit(aten.reshape.default, first(node), argument(node, "size")))


def _groups(old: list[Size], new: list[Size]) -> Iterator[tuple[int, list[Size], list[Size]]]:
    """(the first dimension, the sizes before, the sizes after) of each run of dimensions that keeps its elements."""
    ends = {sympy.expand(math.prod(new[:end])): end for end in range(1, len(new))}
    cuts = [(end, ends[total]) for end in range(1, len(old)) if (total := sympy.expand(math.prod(old[:end]))) in ends]
    for (start, new_start), (end, new_end) in itertools.pairwise([(0, 0), *cuts, (len(old), len(new))]):
        yield start, old[start:end], new[new_start:new_end]


def _sources(editor: Editor, before: Sequence[Size], after: Sequence[Size]) -> list[fx.Node]:
    """Where each element was. Its number among the real ones stays."""
    number = editor.positions(after[0], len(after) - 1)
    for dim, size in enumerate(after[1:], 1):
        earlier = editor.emit(aten.mul.Tensor, number, editor.count(size))
        number = editor.emit(aten.add.Tensor, earlier, editor.positions(size, len(after) - 1 - dim))
    places = []
    for size in reversed(before[1:]):
        places.append(editor.emit(aten.fmod.Tensor, number, editor.count(size)))
        number = editor.emit(aten.div.Tensor_mode, number, editor.count(size), rounding_mode="trunc")
    return [editor.in_range(number, before[0]), *reversed(places)]


def _is_fixed(editor: Editor, start: Any, length: Size) -> bool:
    """Whether a position is the same with padding as without."""
    if editor.is_padded(start):
        return False
    return not editor.is_padded(length) or bool(sympy.sympify(size_of(start) or 0).is_nonnegative)


def _from_start(editor: Editor, start: Any, length: Size) -> fx.Node:
    place = editor.count(start or 0)
    wrapped = editor.emit(aten.clamp_min.default, editor.emit(aten.add.Tensor, place, editor.count(length)), 0)
    return editor.where(editor.emit(aten.ge.Scalar, place, 0), place, wrapped)


def _rows(editor: Editor, x: fx.Node, dim: int, start: Any, length: Size, step: int = 1) -> fx.Node:
    steps = editor.emit(aten.mul.Tensor, editor.positions(length), step)
    return editor.taken(x, dim, editor.emit(aten.add.Tensor, steps, _from_start(editor, start, shape_of(x)[dim])))


@rule("slice", sizes="start end")
def slice_(editor: Editor, node: fx.Node) -> None:
    dim, start = dim_of(node), argument(node, "start")
    if not _is_fixed(editor, start, shape_of(first(node))[dim]):
        editor.replace(_rows(editor, first(node), dim, start, shape_of(node)[dim], argument(node, "step")))


@rule("select", sizes="index")
def select(editor: Editor, node: fx.Node) -> None:
    dim, place = dim_of(node), argument(node, "index")
    if not _is_fixed(editor, place, shape_of(first(node))[dim]):
        editor.replace(editor.emit(aten.squeeze.dim, _rows(editor, first(node), dim, place, 1), dim))


@rule("split_with_sizes", sizes="split_sizes")
def split(editor: Editor, node: fx.Node) -> None:
    dim, sizes = dim_of(node), [*map(size_of, argument(node, "split_sizes"))]
    for user in node.users:
        at: Any = user.args[1]
        if editor.is_padded(start := sum(sizes[:at])):
            user.replace_all_uses_with(_rows(editor, first(node), dim, start, sizes[at]))


def _placed(editor: Editor, base: fx.Node, part: fx.Node, dim: int, start: fx.Node, length: Size, step: int) -> fx.Node:
    """`base`, or what broadcasts to so many rows of it, with the real rows of `part` from `start` on."""
    offsets, trailing = editor.emit(aten.sub.Tensor, editor.positions(length), start), value_of(part).dim() - 1 - dim
    rows = offsets if step == 1 else editor.emit(aten.div.Tensor_mode, offsets, step, rounding_mode="trunc")
    tests = [
        editor.emit(aten.ge.Scalar, offsets, 0),
        editor.emit(aten.lt.Tensor, rows, editor.count(shape_of(part)[dim])),
    ]
    tests += [editor.emit(aten.eq.Scalar, editor.emit(aten.fmod.Scalar, offsets, step), 0)] if step != 1 else []
    is_inside = functools.reduce(functools.partial(editor.emit, aten.bitwise_and.Tensor), tests)
    is_inside = editor.emit(aten.reshape.default, is_inside, [editor.size(length), *[1] * trailing])
    return editor.where(is_inside, editor.cast(editor.taken(part, dim, rows), value_of(base).dtype), base)


@rule("slice_scatter", sizes="start end")
def slice_scatter(editor: Editor, node: fx.Node) -> None:
    base, part, dim, start = first(node), argument(node, "src"), dim_of(node), argument(node, "start")
    length, rows = shape_of(base)[dim], shape_of(part)[dim]
    if rows != 0 and (editor.is_padded(rows) or not _is_fixed(editor, start, length)):
        editor.replace(
            _placed(editor, base, part, dim, _from_start(editor, start, length), length, argument(node, "step"))
        )


@rule("select_scatter", sizes="index")
def select_scatter(editor: Editor, node: fx.Node) -> None:
    base, dim, place = first(node), dim_of(node), argument(node, "index")
    if not _is_fixed(editor, place, length := shape_of(base)[dim]):
        part = editor.emit(aten.unsqueeze.default, argument(node, "src"), dim)
        editor.replace(_placed(editor, base, part, dim, _from_start(editor, place, length), length, 1))


@rule("cat")
def cat(editor: Editor, node: fx.Node) -> None:
    dim = argument(node, "dim") % value_of(node).dim()
    parts = [each for each in first(node) if 0 not in shape_of(each)]
    lengths = [shape_of(each)[dim] for each in parts]
    if editor.is_padded(*lengths[:-1]):
        result = editor.constant(0, value_of(node).dtype)
        for at, part in enumerate(parts):
            result = _placed(editor, result, part, dim, editor.count(sum(lengths[:at])), shape_of(node)[dim], 1)
        editor.replace(result)


def restate_stack(editor: Editor, node: fx.Node) -> None:
    """`stack` comes as a `cat` and a view, which would become gathers. Along a new dimension, it needs none."""
    if name_of(node) not in ("view", "reshape") or name_of(joined := first(node)) != "cat" or len(joined.users) > 1:
        return
    parts, dim, shape = first(joined), argument(joined, "dim") % value_of(joined).dim(), shape_of(joined)
    is_stack = len({*map(shape_of, parts)}) == 1 and shape_of(node)[: dim + 1] == (*shape[:dim], len(parts))
    if is_stack and editor.is_padded(shape[dim]):
        node.update_arg(
            0, editor.emit(aten.cat.default, [editor.emit(aten.unsqueeze.default, x, dim) for x in parts], dim)
        )
        node.graph.erase_node(joined)


@rule("constant_pad_nd")
def constant_pad(editor: Editor, node: fx.Node) -> None:
    x, widths = first(node), argument(node, "pad")
    dims = [value_of(x).dim() - 1 - at for at, after in enumerate(widths[1::2]) if size_of(after) != 0]
    editor.update(self=editor.filled(x, argument(node, "value"), dims))


@rule("repeat", sizes="repeats")
def repeat(editor: Editor, node: fx.Node) -> None:
    added = value_of(node).dim() - value_of(first(node)).dim()
    x, repeats = first(node), [*argument(node, "repeats")]
    for dim in editor.padded_dims(x):
        if size_of(repeats[added + dim]) != 1:
            places = editor.positions(shape_of(node)[added + dim]), editor.count(shape_of(x)[dim])
            x, repeats[added + dim] = editor.taken(x, dim, editor.emit(aten.fmod.Tensor, *places)), 1
    editor.update(self=x, repeats=repeats)


@rule("flip")
@rule("rev", "prims")
def flip(editor: Editor, node: fx.Node) -> None:
    x = first(node)
    dims = {dim % value_of(x).dim() for dim in argument(node, "dims")}
    if not dims.isdisjoint(editor.padded_dims(x)):
        for dim, size in ((dim, shape_of(x)[dim]) for dim in dims):
            x = editor.taken(x, dim, editor.emit(aten.sub.Tensor, editor.count(size - 1), editor.positions(size)))
        editor.replace(x)
