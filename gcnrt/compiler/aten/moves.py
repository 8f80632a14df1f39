"""Finds where rows are gathered or reduced along an index, and puts a marker in place of each spelling."""

from typing import Any

import torch
from torch import fx

from gcnrt.compiler.aten.effects import Writes, drop_unused, is_barrier
from gcnrt.compiler.aten.indices import End, is_index, lineage, vector_behind
from gcnrt.compiler.aten.markers import gather_rows, reduce_rows, softmax_rows
from gcnrt.compiler.aten.nodes import (
    Counts,
    argument,
    calls,
    first,
    insert,
    is_float,
    name_of,
    replace,
    shape_of,
    value_of,
)
from gcnrt.devices import has_kernels

IS_TABLE = "gcnrt_is_table"  # Among the `meta` of a gather that was written as an embedding.
_REDUCTIONS = {"sum": "sum", "mean": "mean", "amax": "max", "amin": "min"}
_LOST_IN_A_SUM = 1e-16  # What PyG adds to a softmax's denominator, which is at least 1.
Along = tuple[Any, Any, int, bool]  # The rows, their index, its dimension, and whether it may be negative.


def mark_moves(graph: fx.Graph) -> None:
    counts, writes, recent = Counts(graph), Writes(graph), set[fx.Node]()
    for node in list(graph.nodes):
        if is_barrier(node):
            recent.clear()
        elif is_float(node) and has_kernels(value_of(node).device) and not writes.touch(node):
            node = _mark(node, counts, writes) or _mean(node, recent) or _softmax(node, recent) or node
        recent.add(node)
    drop_unused(graph)


def _mark(node: fx.Node, counts: Counts, writes: Writes) -> fx.Node | None:
    gather, reduction = _gather(node), _reduction(node)
    if (along := gather or (reduction and reduction[0])) is None:
        return None
    rows, index, dim, wraps = along
    ids = (each for operand in node.all_input_nodes if not is_float(operand) for each in lineage(operand))
    if not is_float(rows) or not is_index(index) or writes.reach(*ids):
        return None
    (before, after), length = (shape_of(each) for each in (rows, node)), shape_of(index)[0]
    is_alike = (value_of(rows).dtype, value_of(index).device) == (value_of(node).dtype, value_of(node).device)
    if not is_alike or len(before) != len(after) or not before or (after if gather else before)[dim] != length:
        return None
    dim %= len(before)
    if before[:dim] + before[dim + 1 :] != after[:dim] + after[dim + 1 :]:
        return None
    if reduction is None:
        is_table = name_of(node) == "embedding"
        marker = replace(node, gather_rows, rows, index, counts[before[dim]], dim, wraps)
        marker.meta[IS_TABLE] = is_table
        return marker
    args = rows, index, counts[after[dim]], dim, wraps, reduction[1]
    if _fill(first(node)) == 0:
        return replace(node, reduce_rows, *args)
    return replace(node, torch.ops.aten.add.Tensor, first(node), insert(node, reduce_rows, *args, value=value_of(node)))


def _single(indices: Any) -> tuple[Any, int]:
    """The index and its dimension in `x[:, index]`. The index is None if there are several."""
    given = [dim for dim, index in enumerate(indices) if index is not None]
    return (indices[given[0]], given[0]) if len(given) == 1 else (None, 0)


def _spread_index(node: fx.Node, rows: Any) -> tuple[Any, int]:
    """Of `gather` or `scatter`, whose index has an id for each element of the rows."""
    index, dim = argument(node, "index"), argument(node, "dim")
    is_whole = is_float(rows) and shape_of(index) == shape_of(rows) != ()
    return vector_behind(index, dim % len(shape_of(index))) if is_whole else None, dim


def _gather(node: fx.Node) -> Along | None:
    match name_of(node):
        case "index_select":
            return first(node), argument(node, "index"), argument(node, "dim"), False
        case "index":
            return first(node), *_single(argument(node, "indices")), True
        case "gather" if not argument(node, "sparse_grad"):
            return first(node), *_spread_index(node, node), False
        case "embedding" if argument(node, "padding_idx") == -1:
            is_plain = not argument(node, "scale_grad_by_freq") and not argument(node, "sparse")
            return (first(node), argument(node, "indices"), 0, False) if is_plain else None
    return None


def _reduction(node: fx.Node) -> tuple[Along, str] | None:
    """Only a sum may start from anything but zeros."""
    name, how = name_of(node), "sum"
    if name in ("scatter_reduce", "index_reduce"):
        how, includes_start = _REDUCTIONS.get(argument(node, "reduce"), ""), argument(node, "include_self")
        if not how or (how != "sum" if includes_start else _fill(first(node)) != 0):
            return None
    if name in ("scatter_add", "scatter_reduce"):
        return (argument(node, "src"), *_spread_index(node, argument(node, "src")), False), how
    if name in ("index_add", "index_reduce") and argument(node, "alpha") in (None, 1):
        return (argument(node, "source"), argument(node, "index"), argument(node, "dim"), False), how
    if name == "index_put" and argument(node, "accumulate"):
        return (argument(node, "values"), *_single(argument(node, "indices")), True), how
    return None


def _fill(node: fx.Node) -> Any:
    """The number that a tensor was made full of, or None."""
    name = name_of(node).removeprefix("new_").removesuffix("_like")
    return argument(node, "fill_value") if name == "full" else {"zeros": 0, "zero": 0, "ones": 1}.get(name)


def _is_reduction(node: Any, how: str) -> bool:
    return calls(node, reduce_rows) and node.args[5] == how


def _is_plain_arithmetic(node: Any, name: str) -> bool:
    return name_of(node) == name and not node.kwargs and len(node.args) == 2


def _are_hidden(recent: set[fx.Node], *parts: fx.Node) -> bool:
    """Whether no gradient can be asked for at the parts of a pattern, and all ran in one mode."""
    return recent.issuperset(parts) and not any(u.op == "output" or is_barrier(u) for p in parts for u in p.users)


def _mean(node: fx.Node, recent: set[fx.Node]) -> fx.Node | None:
    """A sum, divided by its number of rows or by 1."""
    if not _is_plain_arithmetic(node, "div") or not _is_reduction(total := first(node), "sum"):
        return None
    dim = total.args[3] + len(shape_of(node.args[1]) if is_float(node.args[1]) else ()) - len(shape_of(total))
    divisor: Any = vector_behind(node.args[1], dim) if dim >= 0 else None
    if name_of(divisor) not in ("clamp", "clamp_min") or (argument(divisor, "min"), argument(divisor, "max")) != (
        1,
        None,
    ):
        return None
    count = first(divisor)
    is_count = _is_reduction(count, "sum") and _fill(first(count)) == 1 and End.of(count) == End.of(total)
    is_same = (shape_of(node), value_of(node).dtype) == (shape_of(total), value_of(total).dtype)
    return (
        replace(node, reduce_rows, *total.args[:5], "mean")
        if is_count and is_same and _are_hidden(recent, total)
        else None
    )


def _without_epsilon(node: Any) -> Any:
    is_padded = _is_plain_arithmetic(node, "add") and type(node.args[1]) is float
    return first(node) if is_padded and 0 <= node.args[1] <= _LOST_IN_A_SUM else node


def _returning(node: Any, how: str) -> fx.Node | None:
    """The reduction whose result this node takes back to the rows that it came from."""
    if not calls(node, gather_rows):
        return None
    reduction = _without_epsilon(first(node)) if how == "sum" else first(node)
    is_same = _is_reduction(reduction, how) and End.of(reduction) == End.of(node) and reduction.args[3] == node.args[3]
    return reduction if is_same else None


def _softmax(node: fx.Node, recent: set[fx.Node]) -> fx.Node | None:
    """exp(x - max) / sum(exp(x - max))"""
    if not _is_plain_arithmetic(node, "div") or name_of(powers := first(node)) != "exp":
        return None
    total, shifted = _returning(_without_epsilon(node.args[1]), "sum"), first(powers)
    if total is None or first(total) is not powers or not _is_plain_arithmetic(shifted, "sub"):
        return None
    x, peak = first(shifted), _returning(shifted.args[1], "max")
    if peak is None or not is_float(x) or (End.of(peak), peak.args[3]) != (End.of(total), total.args[3]):
        return None
    is_own_peak = first(peak) is x or (name_of(first(peak)) == "detach" and first(first(peak)) is x)
    if not is_own_peak or not _are_hidden(recent, powers, shifted, total):
        return None
    if value_of(x).dtype != value_of(node).dtype:  # Autocast widens `exp`.
        x = insert(node, torch.ops.aten.to.dtype, x, value_of(node).dtype)
    return replace(node, softmax_rows, x, *total.args[1:5])
