"""PyG's global pools as segment kernels. They are repeatable, and with `size` they never wait for the GPU."""

import operator
from typing import Any

import torch
from torch import Tensor

from gcnrt.devices import has_kernels
from gcnrt.modes import is_leaving_python
from gcnrt.ops.pooling import pool
from gcnrt.ops.primitive import FLOATS
from gcnrt.passthrough import pass_through
from gcnrt.utils import scatter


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
    return scatter(x, batch.long(), dim, size, reducer)


__getattr__, __dir__ = pass_through(globals())
