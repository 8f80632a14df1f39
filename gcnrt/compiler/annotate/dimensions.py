"""Operations along some of a tensor's dimensions. Along the mailbox's degree, they become reductions over edges."""

import math

import torch

from gcnrt.compiler import build
from gcnrt.compiler.annotate.step import Step, Value, operands_of
from gcnrt.compiler.flow import Node, Place

aten = torch.ops.aten
_REDUCTIONS = {"sum": "sum", "mean": "mean", "amax": "max", "max": "max", "amin": "min", "min": "min"}
_ALONG = (
    "all amax amin any argmax argmin argsort chunk count_nonzero cummax cummin cumprod cumsum diff flip gather glu "
    "index_select kthvalue linalg_cross linalg_norm linalg_vector_norm log_softmax logcumsumexp logsumexp max mean "
    "median min nanmean nansum narrow norm prod repeat_interleave roll select slice softmax sort split "
    "split_with_sizes std std_mean sum tensor_split topk unbind var var_mean cosine_similarity"
).split()


def along(step: Step) -> Node | None:
    call, x = step.call, step.first
    if call.name == "slice" and not step["start"] and (step["end"] or 0) >= 2**62 and step["step"] == 1:
        return x.node
    name = "dims" if call.name in ("flip", "roll") else "dim"
    given = step[name]
    if not isinstance(given, int) and not given:
        return None
    dims = [dim % len(x.shape) for dim in ([given] if isinstance(given, int) else given)]
    rows = [x.shape[dim] for dim in dims if x.shape[dim] in step.sizes]
    inner = [step.dim_after_rows(x.shape, dim) for dim in dims if x.shape[dim] not in step.sizes]
    if rows:
        return _over_mailbox(step, inner) if rows == [step.sizes.degree] else None
    if not all(_fits(step, other, dims[0]) for other in operands_of(call)[1:]):
        return None
    is_16_bit_mean = call.name == "mean" and step.dtype.itemsize < 4  # torch keeps its sum in float32.
    if call.name in ("sum", "mean") and step.dtype.is_floating_point and not is_16_bit_mean:
        return build.reshape(_within_rows(build.cast(x.node, step.dtype), call.name, inner), step.without_rows())
    if call.name == "cosine_similarity":
        left, right = (_unit(step, value, inner[0]) for value in (step["x1"], step["x2"]))
        return build.total(build.mul(left, right), inner)
    if call.name == "select" and x.shape[dims[0]] == 1:
        return build.reshape(x.node, step.without_rows())
    moved = inner[0] + 1 if isinstance(given, int) else tuple(dim + 1 for dim in inner)
    return step.calling("rowwise", call.with_argument(name, moved))


def _fits(step: Step, other: Value, dim: int) -> bool:
    """Whether a further operand is the same for every row, or has rows as the first does."""
    if step.call.name in ("index_select", "repeat_interleave"):
        return not other.node.has_rows
    shape = step.first.shape
    if step.call.name == "gather":
        return other.shape[:dim] + other.shape[dim + 1 :] == shape[:dim] + shape[dim + 1 :] == tuple(
            size for at, size in enumerate(step.shape) if at != dim
        ) and step.rows_of(other.shape) == step.rows_of(shape)
    return other.shape == shape


def _unit(step: Step, value: Value, dim: int) -> Node:
    x = build.cast(value.node, step.dtype)
    length = build.pointwise(aten.linalg_vector_norm.default, x, 2, (dim + 1,), True)  # type: ignore[arg-type]
    length = length.but(op="rowwise", shape=(*x.shape[:dim], 1, *x.shape[dim + 1 :]))
    return build.arithmetic("div", x, build.pointwise(aten.clamp_min.default, length, step["eps"]))


def _within_rows(x: Node, how: str, dims: list[int]) -> Node:
    """The "sum" or the "mean"."""
    summed, count = build.total(x, dims), math.prod(x.shape[dim] for dim in dims)
    return summed if how == "sum" or count == 1 else build.arithmetic("div", summed, build.number(count, x.dtype))


def _over_mailbox(step: Step, inner: list[int]) -> Node | None:
    name, x = step.call.name, step.first.node
    if step.call.item:  # Such as the indices of `max`.
        return None
    if not step.dtype.is_floating_point:
        return _of_integers(step, inner)
    x = build.cast(x, step.dtype)
    wide = build.cast(x, torch.promote_types(x.dtype, torch.float32))  # For what torch does in one operation.
    if name in _REDUCTIONS and not (inner and _REDUCTIONS[name] in ("max", "min")):
        x = _within_rows(x, name, inner) if inner else x
        result = build.reduce(x, _REDUCTIONS[name], "first" if name in ("max", "min") else "share")
    elif inner:
        return None
    elif name == "softmax":
        return build.softmax(x)
    elif name == "log_softmax":
        shifted = _less(wide, _peak(wide))
        return build.cast(_less(shifted, _log_sum_exp(shifted)), step.dtype)
    elif name == "logsumexp":
        peak = _peak(wide)
        result = build.add(_log_sum_exp(_less(wide, peak)), peak)
    elif name in ("var", "std"):
        result = _variance(wide, step["correction"] if step["unbiased"] is None else int(step["unbiased"]))
        result = result if name == "var" else _root(result)
    elif name == "linalg_vector_norm" and step["ord"] == 2:
        result = _root(build.reduce(build.mul(wide, wide), "sum"))
    else:
        return None
    return build.reshape(build.cast(result, step.dtype), step.without_rows())


def _of_integers(step: Step, inner: list[int]) -> Node | None:
    """The primitives take floating types only, so no pass looks into this one."""
    name, x = step.call.name, step.first.node
    how = {"any": "max", "all": "min"}.get(name) if x.dtype == torch.bool else None
    how = how or _REDUCTIONS.get(name)
    if how is None or inner or x.dtype.is_floating_point or step.dtype.is_complex:
        return None
    result = build.reduce(build.cast(x, torch.int64), how).but(op="reduce_integers")
    return build.reshape(build.cast(result, step.dtype), step.without_rows())


def _less(x: Node, of_targets: Node) -> Node:
    return build.arithmetic("sub", x, build.broadcast(of_targets, Place.TARGET))


def _peak(x: Node) -> Node:
    peak = build.reduce(build.pointwise(aten.detach.default, x), "max")
    return build.pointwise(aten.nan_to_num.default, peak, 0.0, 0.0, 0.0)


def _log_sum_exp(x: Node) -> Node:
    return build.pointwise(aten.log.default, build.reduce(build.pointwise(aten.exp.default, x), "sum"))


def _variance(x: Node, correction: float | None) -> Node:
    shifted = _less(x, _peak(x))  # Far from the origin, the mean's own rounding would pass for a deviation.
    deviation = _less(shifted, build.reduce(shifted, "mean"))
    correction = 1 if correction is None else correction
    count = build.arithmetic("sub", build.degree(x.dtype, len(x.shape)), build.number(correction, x.dtype))
    count = build.pointwise(aten.relu.default, count)
    return build.arithmetic("div", build.reduce(build.pointwise(aten.square.default, deviation), "sum"), count)


def _root(x: Node) -> Node:
    """With the gradient zero at zero, as `std` and `norm` have it."""
    return build.pointwise(aten.sqrt.default, build.pointwise(aten.relu.default, x))


def on_last(step: Step) -> Node | None:
    """Normalisations of the last dimensions, by shared weights."""
    x, count = step.first, len(step["normalized_shape"])
    if step.rows_of(x.shape[-count:]) or any(value.node.has_rows for value in operands_of(step.call)[1:]):
        return None
    return step.calling("rowwise", step.call)


def on_leading(step: Step) -> Node | None:
    """Operations for which the first dimension is a batch."""
    x = step.first
    if step["training"] or step.rows_of(x.shape[1:]) or any(v.node.has_rows for v in operands_of(step.call)[1:]):
        return None
    call = step.call
    for name in ("running_mean", "running_var"):  # A program is traced as if every operand needed a gradient.
        if (kept := step[name]) is not None:
            call = call.with_argument(name, Value(build.pointwise(aten.detach.default, kept.node), kept.shape))
    return step.calling("rowwise", call)


def look_up(step: Step) -> Node | None:
    """Rows of a shared table, or the same columns of each row."""
    table, *indices = operands_of(step.call)
    if len(indices) != 1 or indices[0].node.dtype == torch.bool or step["scale_grad_by_freq"] or step["sparse"]:
        return None
    is_first = step.call.name == "embedding" or step["indices"][0] is not None
    if table.node.has_rows:
        is_row_wise = not is_first and not indices[0].node.has_rows and not step.rows_of(table.shape[1:])
    else:
        is_row_wise = is_first
    return step.calling("rowwise", step.call) if is_row_wise else None


RULES = {
    **dict.fromkeys(_ALONG, along),
    **dict.fromkeys(("layer_norm", "rms_norm"), on_last),
    **dict.fromkeys(("batch_norm", "group_norm", "prelu", "conv1d", "conv2d"), on_leading),
    **dict.fromkeys(("embedding", "index"), look_up),
}
