"""PyG's reductions along an index. Whatever traces them sees only torch's operations, in PyG's form."""

from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from gcnrt._compat import assume
from gcnrt.modes import is_exporting_to_onnx
from gcnrt.utils import segments


def scatter(src: Tensor, index: Tensor, dim: int = 0, dim_size: int | None = None, reduce: str = "sum") -> Tensor:
    """y[i] = reduce over the slices src[e] along `dim` with index[e] == i. An empty group gets 0, or for "mul" 1.

    Args:
        src: of any type, with E slices along `dim`.
        index: [E], in any order.
        dim_size: the number of groups. By default the largest index + 1, which is read back from the GPU.
        reduce: "sum" or "add", "mean", "max" or "amax", "min" or "amin", "mul", or "any" for one of the slices.
            Slices that tie share the gradient.

    Example:
        >>> gcnrt.utils.scatter(torch.tensor([1.0, 2.0, 4.0]), torch.tensor([2, 0, 2]), reduce="mean")
        tensor([2.0000, 0.0000, 2.5000])
    """
    if isinstance(index, Tensor) and index.dim() != 1:  # torch.fx, and so `to_hetero`, passes proxies.
        raise ValueError(f"The `index` argument must be one-dimensional, but it has {index.dim()} dimensions")
    dim = dim + src.dim() if dim < 0 else dim
    if isinstance(src, Tensor) and (dim < 0 or dim >= src.dim()):
        raise ValueError(f"The `dim` argument must lay between 0 and {src.dim() - 1}, as src does, but it is {dim}")
    if reduce not in ["sum", "add", "mean", "max", "amax", "min", "amin", "mul", "any"]:
        raise ValueError(f"Got the invalid `reduce` argument '{reduce}'; give sum, mean, max, min, mul or any")
    groups = _count(index) if dim_size is None else dim_size
    if not torch.jit.is_scripting():
        y = segments.reduced(src, index, dim, groups, reduce)
        if y is not None:
            return y
    shape, places = src.size()[:dim] + (groups,) + src.size()[dim + 1 :], _along(index, src, dim)
    if reduce == "mul":
        return src.new_ones(shape).scatter_reduce_(dim, places, src, "prod")
    if reduce == "any":
        return src.new_zeros(shape).scatter_(dim, places, src)
    if reduce in ["max", "amax", "min", "amin"]:
        return _extremes(src.new_zeros(shape), dim, places, src, "a" + reduce[-3:])
    sums = src.new_zeros(shape).scatter_add_(dim, places, src)
    if reduce != "mean":
        return sums
    counts = src.new_zeros(groups).scatter_add_(0, index, src.new_ones(src.size(dim)))
    return sums / _along(counts.clamp(min=1), sums, dim)


def softmax(
    src: Tensor, index: Tensor | None = None, ptr: Tensor | None = None, num_nodes: int | None = None, dim: int = 0
) -> Tensor:
    """The softmax within each group of slices along `dim`, in src's shape.

    Args:
        src: with E slices along `dim`.
        index: [E], each slice's group, in any order.
        ptr: in place of `index`, where each group starts, and then E.
        num_nodes: the number of groups. By default the largest index + 1, which is read back from the GPU.

    Example:
        >>> weights = gcnrt.utils.softmax(scores, edge_index[1], num_nodes=x.shape[0])
    """
    is_by_ptr = False
    if ptr is not None and (index is None or ptr.dim() == 1):
        lengths, is_by_ptr = ptr.flatten().diff().long(), True
        index, num_nodes = torch.repeat_interleave(lengths, output_size=src.size(dim)), lengths.size(0)
    if index is None:
        raise NotImplementedError("softmax requires 'index' or 'ptr' to tell the groups, but both are None")
    groups = _count(index) if num_nodes is None else num_nodes
    peaks = scatter(src.detach(), index, dim, groups, "max")
    if is_by_ptr:  # In this form PyG gives zeros, and not NaN, to a group that is all minus infinity.
        peaks = peaks.masked_fill(peaks.isinf(), 0)
    powers = (src - peaks.index_select(dim, index)).exp()
    return powers / (scatter(powers, index, dim, groups, "sum") + 1e-16).index_select(dim, index)


def _count(index: Tensor) -> int:
    """The largest index + 1, or 0 if there is none."""
    if not torch.jit.is_scripting():
        if torch.compiler.is_compiling() or torch.jit.is_tracing():
            return _traced_count(index)
    return int(index.max()) + 1 if index.numel() > 0 else 0


def _traced_count(index: Tensor) -> Any:
    """The index's length may depend on data too, and then no branch can depend on it."""
    has_any = not torch.jit.is_tracing() and statically_known_true(index.numel() > 0)
    largest = (index if has_any else torch.cat([index, index.new_full((1,), -1)])).max()
    if torch.jit.is_tracing():
        return largest + 1
    size = int(largest) + 1  # In this form, gcnrt's compiler reads it before its graph runs.
    assume(size >= (1 if has_any else 0))
    return size


def _along(vector: Tensor, like: Tensor, dim: int) -> Tensor:
    """A view that has the vector along `dim`, and repeats it along the other dimensions."""
    return vector.view((1,) * dim + (-1,) + (1,) * (like.dim() - 1 - dim)).expand_as(like)


def _extremes(zeros: Tensor, dim: int, places: Tensor, src: Tensor, reduce: str) -> Tensor:
    if not torch.jit.is_scripting():
        if is_exporting_to_onnx():  # ONNX always includes what is there, so each group starts from one of its own.
            y = zeros.scatter(dim, places, src).scatter_reduce(dim, places, src, reduce)
            return y.view(zeros.shape)  # The older exporter gives the result src's shape.
    return zeros.scatter_reduce_(dim, places, src, reduce, include_self=False)
