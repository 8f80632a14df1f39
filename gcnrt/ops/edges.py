"""Operations with a value for each edge, as callers see them: any trailing shape, with broadcasting."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gcnrt.choice import Choice, choose
from gcnrt.graph import inputs
from gcnrt.graph.graph import Graph, check_graph
from gcnrt.ops.edge_primitives import At, Edges
from gcnrt.ops.primitive import as_type

PLACES = ("source", "target", "edge")
OPS = ("add", "sub", "mul", "div", "dot", "copy")
_LONG_NAMES = {"subtract": "sub", "multiply": "mul", "divide": "div"}


def edge_op(
    graph: Graph,
    op: str,
    left: Tensor,
    right: Tensor | None = None,
    left_at: str = "source",
    right_at: str = "target",
) -> Tensor:
    """y[e] = op(left, right) for each edge e, with each operand read at e's source, at its target or at e (SDDMM).

    Args:
        graph: the edges. Its weights, and the loops that `gcn_norm` implies, play no part.
        op: "add", "sub", "mul", "div", "dot" (over the last dimension), or "copy", which takes `left` alone.
        left, right: [rows, ...]. The dimensions after the first broadcast as in torch, and the types promote.
        left_at, right_at: "source", "target" or "edge".

    Returns:
        [E, ...] in the order of the graph's edges. "dot" drops the last dimension.

    Example:
        >>> scores = gcnrt.edge_op(graph, "dot", key, query)  # [N, heads, D] twice to [E, heads]
    """
    check_graph(graph)
    op = _LONG_NAMES.get(op, op)
    inputs.check_one_of("op", op, OPS)
    if (right is None) != (op == "copy"):
        raise ValueError(f"{op!r} takes {'`left` alone' if op == 'copy' else 'both `left` and `right`'}")
    for name, tensor, place in (("left", left, left_at), ("right", left if right is None else right, right_at)):
        inputs.check_rows(name, tensor)
        inputs.check_one_of(f"{name}_at", place, PLACES)
    return edge_map(graph, op, At(left, left_at), None if right is None else At(right, right_at))


def edge_softmax(
    graph: Graph,
    logits: Tensor,
    by: str = "target",
    *,
    kernel: str = "auto",
    group_size: int | None = None,
    threads_per_block: int | None = None,
) -> Tensor:
    """The softmax of [E, ...] logits over the edges into each target, or with `by="source"` out of each source.

    Any logits are safe. Minus infinity weighs nothing, even where all of a node's edges have it, and edges of plus
    infinity share their node equally. `kernel` is "auto", "sag" or "spmm"; the other settings are `aggregate`'s.

    Example:
        >>> weights = gcnrt.edge_softmax(graph, scores)  # [E, heads]
        >>> y = gcnrt.aggregate(graph, value, weights)  # [N, heads, D]
    """
    check_graph(graph)
    inputs.check_rows("logits", logits)
    inputs.check_one_of("by", by, PLACES[:2])
    edges = Edges.of(graph, choose(kernel, group_size, threads_per_block))
    return shaped(edges.softmax(shaped(logits, (logits.shape[0], math.prod(logits.shape[1:]))), by), logits.shape)


def edge_map(
    graph: Graph,
    op: str,
    left: At,
    right: At | None = None,
    *,
    onto: str = "edge",
    reduce: str = "sum",
    choice: Choice | None = None,
) -> Tensor:
    """`edge_op`, or "add_relu", whose result may be reduced `onto` each "target" or "source".

    A sum or a mean then makes no tensor for the edges. A node with no edge gets zeros.
    """
    edges, operands = Edges.of(graph, choice or choose()), [left] if right is None else [left, right]
    shape = common_shape([operand.tensor.shape[1:] for operand in operands])
    dtype = torch.promote_types(left.tensor.dtype, operands[-1].tensor.dtype)
    if op == "dot" and not shape:
        raise ValueError("'dot' sums over the last dimension, but each operand has just one number in a row")
    folded = fold(operands, shape, len(shape) - 1 if op == "dot" else None)
    folded = [At(as_type(tensor, dtype), place) for tensor, place in folded]
    if op == "dot":
        shape, op, folded = shape[:-1], "copy", [At(edges.map("mul", *folded, contract=True), "edge")]
    elif onto == "edge" or (reduce in ("max", "min") and op != "copy"):
        op, folded = "copy", [At(edges.map(op, *folded), "edge")]
    y = folded[0].tensor if onto == "edge" else edges.map(op, *folded, onto=onto, reducer=reduce)
    return as_type(shaped(y, (y.shape[0], *shape)), dtype)


def fold(operands: list[At], shape: Sequence[int], split: int | None = None) -> list[At]:
    """The operands as [rows, heads or 1, width or 1], where the dimensions of `shape` before `split` are the heads.

    By default the split is the first at which every operand is whole or broadcast on each side. Where there is none,
    an operand is repeated, once for each of its own rows.
    """
    if split is None and all([tensor.shape[1:] == shape for tensor, _ in operands]):
        return [At(shaped(tensor, (tensor.shape[0], 1, math.prod(shape))), place) for tensor, place in operands]
    shapes = [(1,) * (len(shape) + 1 - tensor.dim()) + tuple(tensor.shape[1:]) for tensor, _ in operands]
    if split is None:
        split = max(len(shape) - 1, 0)
        for at in range(len(shape)):
            if all([_is_plain(own[:at], shape[:at]) and _is_plain(own[at:], shape[at:]) for own in shapes]):
                split = at
                break
    folded = []
    for (tensor, place), own in zip(operands, shapes, strict=True):
        rows, sides = tensor.shape[0], [(own[:split], shape[:split]), (own[split:], shape[split:])]
        heads, width = [side if _is_plain(side, full) else tuple(full) for side, full in sides]
        tensor = tensor if heads + width == own else tensor.reshape(rows, *own).expand(rows, *heads, *width)
        folded.append(At(shaped(tensor, (rows, math.prod(heads), math.prod(width))), place))
    return folded


def shaped(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    """`reshape`, without an autograd node where nothing changes."""
    return tensor if tensor.shape == shape else tensor.reshape(shape)


def _is_plain(own: Sequence[int], full: Sequence[int]) -> bool:
    return tuple(own) == tuple(full) or math.prod(own) == 1


def common_shape(shapes: list[Any]) -> tuple[int, ...]:
    if len(shapes[0]) == len(shapes[-1]) and shapes[0] == shapes[-1]:
        return tuple(shapes[0])
    rank = max([len(shape) for shape in shapes])
    padded = [(1,) * (rank - len(shape)) + tuple(shape) for shape in shapes]
    pairs = list(zip(padded[0], padded[-1], strict=True))
    if any([left != right and left != 1 and right != 1 for left, right in pairs]):
        raise ValueError(f"rows of shapes {list(shapes[0])} and {list(shapes[-1])} do not broadcast")
    return tuple([right if left == 1 else left for left, right in pairs])
