"""A batch of graphs as one padded tensor."""

import torch
from torch import Tensor

from gcnrt._compat import assume
from gcnrt.passthrough import HAS_PYG

if HAS_PYG:
    from torch_geometric import is_experimental_mode_enabled


def to_dense_batch(
    x: Tensor,
    batch: Tensor | None = None,
    fill_value: float = 0.0,
    max_num_nodes: int | None = None,
    batch_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Each graph's rows, padded to one length, and a mask of those that are real.

    Args:
        x: [N, ...].
        batch: [N], each node's graph, ascending. None for a single graph.
        fill_value: what the padding holds.
        max_num_nodes: M, the length. Later nodes of a longer graph are dropped. By default that of the largest graph.
        batch_size: B, the number of graphs. By default the largest id + 1. Each default is read back from the GPU.

    Returns:
        ([B, M, ...] of x's type, [B, M] bool)

    Example:
        >>> rows, mask = gcnrt.utils.to_dense_batch(x, batch.batch)
        >>> x = attention(rows, rows, rows, key_padding_mask=~mask)[0][mask]
    """
    if not torch.jit.is_scripting():
        _check_sizes_may_be_missing(batch_size, max_num_nodes)
    if batch is None:
        if max_num_nodes is None:
            return x.unsqueeze(0), x.new_ones([1, x.size(0)], dtype=torch.bool)
        batch = x.new_zeros(x.size(0), dtype=torch.int64)
    if not torch.jit.is_scripting():
        if torch.compiler.is_compiling() and max_num_nodes is None:
            max_num_nodes = _positive(largest_group(batch))
    graphs = _positive(int(batch.max()) + 1) if batch_size is None else batch_size
    batch = batch.long()
    counts = batch.new_zeros(graphs).scatter_add(0, batch, batch.new_ones(x.size(0)))
    length = _positive(int(counts.max())) if max_num_nodes is None else max_num_nodes

    # A node that does not fit goes to a spare row at the end, so that no size depends on how many there are.
    spare, row_shape = graphs * length, list(x.size())[1:]
    within = torch.arange(x.size(0), device=x.device) - (counts.cumsum(0) - counts)[batch]
    places = torch.where(within < length, batch * length + within, spare)
    rows = torch.as_tensor(fill_value, dtype=x.dtype, device=x.device).repeat([spare + 1] + row_shape)
    rows[places] = x
    mask = places.new_zeros(spare + 1, dtype=torch.bool).index_fill(0, places, True)
    return rows[:spare].view([graphs, length] + row_shape), mask[:spare].view(graphs, length)


def largest_group(ids: Tensor) -> int:
    """How often the most frequent id occurs. Of a model's input, gcnrt's compiler reads it before the graph runs."""
    return int(ids.bincount().max())


def _positive(size: int) -> int:
    if not torch.jit.is_scripting():
        if torch.compiler.is_compiling():
            assume(size >= 1)
    return size


def _check_sizes_may_be_missing(batch_size: int | None, max_num_nodes: int | None) -> None:
    is_missing = batch_size is None or max_num_nodes is None
    if is_missing and HAS_PYG and is_experimental_mode_enabled("disable_dynamic_shapes"):
        name = "batch_size" if batch_size is None else "max_num_nodes"
        raise ValueError(f"Dynamic shapes disabled in PyG's experimental mode, so '{name}' needs to be set")
