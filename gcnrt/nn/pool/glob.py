"""PyG's global pools as segment kernels. They are repeatable, and with `size` they never wait for the GPU."""

import operator
from typing import Any

import torch
from torch import Tensor

from gcnrt.devices import has_kernels
from gcnrt.modes import is_leaving_python
from gcnrt.nn.pyg import HAS_PYG
from gcnrt.ops.pooling import pool
from gcnrt.ops.primitive import FLOATS
from gcnrt.passthrough import pass_through

if HAS_PYG:
    from torch_geometric.utils import scatter


def global_add_pool(x: Tensor, batch: Tensor | None, size: int | None = None) -> Tensor:
    """The sum of each graph's nodes. A graph with no node gets zeros.

    Args:
        x: [N, F], [N] or [..., N, F].
        batch: [N], each node's graph, in any order. None for a single graph.
        size: the number of graphs. By default the largest id + 1, which is read back from the GPU unless `batch`
            comes from `gcnrt.loader.DataLoader`.

    Returns:
        x's shape and type, with graphs in place of nodes. Sums are kept in float32 or wider.

    Raises:
        IndexError: for an id out of range. On a GPU, if `size` is given, that node is skipped and a later call raises.

    Example:
        >>> graphs = gcnrt.nn.global_add_pool(x, batch.batch, batch.num_graphs)
    """
    if not torch.jit.is_scripting():
        if _has_kernel(x, batch):
            return _by_kernel(x, batch, size, "sum")
    return _by_torch(x, batch, size, "sum")


def global_mean_pool(x: Tensor, batch: Tensor | None, size: int | None = None) -> Tensor:
    """The mean of each graph's nodes, [N, F] to [size, F]. The arguments are those of `global_add_pool`."""
    if not torch.jit.is_scripting():
        if _has_kernel(x, batch):
            return _by_kernel(x, batch, size, "mean")
    return _by_torch(x, batch, size, "mean")


def global_max_pool(x: Tensor, batch: Tensor | None, size: int | None = None) -> Tensor:
    """The maximum of each graph's nodes, [N, F] to [size, F]. The arguments are those of `global_add_pool`.

    Nodes that tie share the gradient, as in PyG.
    """
    if not torch.jit.is_scripting():
        if _has_kernel(x, batch):
            return _by_kernel(x, batch, size, "max")
    return _by_torch(x, batch, size, "max")


def _has_kernel(x: Any, batch: Any) -> bool:
    is_plain = isinstance(x, Tensor) and isinstance(batch, Tensor) and has_kernels(x.device)
    return is_plain and x.dtype in FLOATS and x.dim() > 0 and not is_leaving_python()


def _by_kernel(x: Tensor, batch: Any, size: int | None, reducer: str) -> Tensor:
    if hasattr(type(batch), "as_tensor"):  # PyG's Index.
        batch = type(batch).as_tensor(batch)
    nodes = x.shape[0 if x.dim() == 1 else -2]
    if batch.shape != (nodes,):
        raise ValueError(f"batch has shape {list(batch.shape)}, but x has {nodes} nodes and needs a graph id for each")
    if batch.dtype not in (torch.int64, torch.int32):
        raise ValueError(f"batch holds {batch.dtype}, but must hold int64 or int32 values. Convert it with .long()")
    if batch.device != x.device:
        raise RuntimeError(f"x is on {x.device}, but batch is on {batch.device}; move one of them with .to()")
    if size is not None and not isinstance(size, (int, torch.SymInt)):
        size = operator.index(size)
    if x.dim() == 2:
        return pool(x, batch, size, reducer)
    if x.dim() == 1:
        return pool(x.unsqueeze(1), batch, size, reducer).squeeze(1)
    rows = x.movedim(-2, 0)
    return pool(rows.flatten(1), batch, size, reducer).unflatten(1, rows.shape[1:]).movedim(0, -2).contiguous()


def _by_torch(x: Tensor, batch: Tensor | None, size: int | None, reducer: str) -> Tensor:
    """For a single graph, integers, devices without the kernels, TorchScript, ONNX and torch.fx."""
    dim = -1 if isinstance(x, Tensor) and x.dim() == 1 else -2
    if batch is None:
        keepdim = x.dim() <= 2
        if reducer == "max":
            return x.max(dim=dim, keepdim=keepdim)[0]
        return x.sum(dim=dim, keepdim=keepdim) if reducer == "sum" else x.mean(dim=dim, keepdim=keepdim)
    if not torch.jit.is_scripting():
        if HAS_PYG and is_leaving_python():  # PyG knows which forms the exporters translate.
            return scatter(x, batch, dim, size, reducer)
    if size is None:
        size = int(batch.max()) + 1 if batch.numel() > 0 else 0
    shape = list(x.shape)
    shape[dim] = size
    places = (batch if dim == -1 else batch.unsqueeze(1)).expand_as(x).long()
    if reducer == "max":
        return x.new_zeros(shape).scatter_reduce(dim, places, x, "amax", include_self=False)
    sums = x.new_zeros(shape).scatter_add(dim, places, x)
    if reducer == "sum":
        return sums
    return sums / x.new_zeros(shape).scatter_add(dim, places, torch.ones_like(x)).clamp(min=1)


__getattr__, __dir__ = pass_through(globals())
