"""Checks of what a Graph is made from, and conversions of other formats to an edge list."""

import operator
from typing import Any

import torch
from torch import Tensor

NodeCounts = int | tuple[int, int]


def as_edge_index(edge_index: Any) -> Tensor:
    """A plain [2, E] tensor of int64 or int32, from that, PyG's EdgeIndex, an array or lists."""
    if not isinstance(edge_index, Tensor):
        edge_index = _converted(edge_index)
    elif type(edge_index) is not Tensor and hasattr(type(edge_index), "as_tensor"):  # Dynamo sees only the type's.
        # Both through the class, because torch.compile does not find the method on the tensor.
        edge_index = type(edge_index).as_tensor(edge_index)  # type: ignore[attr-defined]
    if edge_index.layout != torch.strided:
        raise ValueError(f"edge_index has the layout {edge_index.layout}; use Graph.from_sparse for a sparse matrix")
    if edge_index.dim() != 2 or edge_index.shape[0] != 2:
        hint = ". Transpose it with .t()" if edge_index.dim() == 2 and edge_index.shape[1] == 2 else ""
        raise ValueError(f"edge_index has shape {list(edge_index.shape)}, but must have shape [2, edges]{hint}")
    _check_integers("edge_index", edge_index)
    return edge_index


def _converted(edges: Any) -> Tensor:
    try:
        edge_index = torch.as_tensor(edges)
    except (RuntimeError, TypeError, ValueError) as error:
        raise TypeError(
            f"edge_index is a {type(edges).__name__}, but must be a [2, edges] tensor, array or list ({error})"
        ) from None
    return edge_index.long() if edge_index.numel() == 0 else edge_index


def _check_integers(name: str, indices: Tensor) -> None:
    if indices.dtype not in (torch.int64, torch.int32):
        raise ValueError(f"{name} holds {indices.dtype}, but must hold int64 or int32 values. Convert it with .long()")


def node_counts(edge_index: Tensor, num_nodes: NodeCounts | None) -> tuple[int, int]:
    """(sources, targets)."""
    if num_nodes is None:
        num_nodes = max(int(edge_index.max()) + 1, 0) if edge_index.numel() else 0
    counts = num_nodes if isinstance(num_nodes, (tuple, list)) else (num_nodes, num_nodes)
    try:
        sources, targets = [each if isinstance(each, (int, torch.SymInt)) else operator.index(each) for each in counts]
    except (TypeError, ValueError):
        raise TypeError(f"num_nodes is {num_nodes!r}, but must be an integer or a pair (sources, targets)") from None
    return sources, targets


def one_for_each(name: str, values: Any, count: int, of: str, device: torch.device) -> Tensor:
    """`values` as a [count] tensor. A column is accepted too."""
    if isinstance(values, str):
        raise TypeError(f"{name} is {values!r}, but must be a tensor. Was it meant as a keyword, such as reduce=?")
    if not isinstance(values, Tensor):
        values = torch.as_tensor(values, device=device)
    if values.device != device:
        raise RuntimeError(f"{name} is on {values.device}, but the graph is on {device}; move one of them with .to()")
    if values.dim() == 2 and values.shape[1] == 1:
        values = values.squeeze(1)
    if values.dim() != 1 or values.shape[0] != count:
        raise ValueError(
            f"{name} has shape {list(values.shape)}, but the graph has {count} {of} and needs one value for each"
        )
    if values.is_complex():
        raise TypeError(f"{name} holds {values.dtype}, but must hold real values")
    return values


def check_one_of(name: str, value: Any, allowed: tuple[Any, ...]) -> None:
    if value not in allowed:
        raise ValueError(f"{name} is {value!r}, but must be one of {', '.join(map(str, allowed))}")


def check_rows(name: str, values: Any) -> None:
    """That this is a floating-point tensor with a first dimension."""
    if not isinstance(values, Tensor):
        raise TypeError(f"{name} is a {type(values).__name__}, but must be a tensor")
    if not values.is_floating_point():
        raise TypeError(f"{name} holds {values.dtype}, but must be float32, float64, float16 or bfloat16")
    if values.dim() == 0:
        raise ValueError(f"{name} is a scalar, but must have a row for each node or edge")


def check_description(dtype: Any, **sizes: Any) -> None:
    """Of features that are described, and not given."""
    for name, size in sizes.items():
        if not hasattr(size, "__index__"):
            raise TypeError(f"{name} is {size!r}, but must be an integer")
        if size < 1:
            raise ValueError(f"{name} is {size}, but must be at least 1")
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"dtype is {dtype!r}, but must be a torch.dtype such as torch.float32")


def expand_offsets(indptr: Any, indices: Any) -> tuple[Tensor, Tensor]:
    """(indices, the row of each) of a compressed matrix, checked."""
    indptr, indices = torch.as_tensor(indptr), torch.as_tensor(indices)
    indices = indices.long() if indices.numel() == 0 else indices
    for name, array in (("indptr", indptr), ("indices", indices)):
        if array.dim() != 1:
            raise ValueError(f"{name} has shape {list(array.shape)}, but must have one dimension")
        _check_integers(name, array)
    if indptr.device != indices.device:
        raise RuntimeError(f"indptr is on {indptr.device}, but indices is on {indices.device}")
    if indptr.numel() == 0:
        raise ValueError("indptr is empty, but must have one more value than there are rows")
    degrees, count = indptr.diff(), indices.numel()
    if ((indptr[0] != 0) | (indptr[-1] != count) | (degrees < 0).any()).item():
        raise ValueError(_describe_bad_offsets(indptr, count))
    return indices, torch.repeat_interleave(degrees, output_size=count).to(indices.dtype)


def _describe_bad_offsets(indptr: Tensor, count: int) -> str:
    if indptr[0] != 0 or indptr[-1] != count:
        span = f"{int(indptr[0])} to {int(indptr[-1])}"
        return f"indptr runs from {span}, but must run from 0 to {count}, the number of indices"
    at = int((indptr.diff() < 0).nonzero()[0])
    return f"indptr[{at + 1}] is {int(indptr[at + 1])}, less than indptr[{at}], {int(indptr[at])}; offsets cannot fall"


def sparse_entries(adj_t: Any) -> tuple[Tensor, Tensor, tuple[int, int]]:
    """(edge_index, values, (sources, targets)) of a torch or SciPy matrix whose rows are targets."""
    if not isinstance(adj_t, Tensor):
        if not hasattr(adj_t, "tocsr"):
            raise TypeError(
                f"adj_t is a {type(adj_t).__name__}, but must be a torch.sparse tensor or a SciPy sparse matrix"
            )
        if len(adj_t.shape) != 2:
            raise ValueError(f"adj_t has shape {list(adj_t.shape)}, but must be a matrix")
        matrix = adj_t.tocsr()
        ends = expand_offsets(torch.tensor(matrix.indptr), torch.tensor(matrix.indices))
        return torch.stack(ends), torch.tensor(matrix.data), (matrix.shape[1], matrix.shape[0])
    if adj_t.dim() != 2 or adj_t.layout not in (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc):
        raise ValueError(
            f"adj_t has layout {adj_t.layout} and shape {list(adj_t.shape)}, but must be a COO, CSR or CSC matrix"
        )
    if adj_t.dense_dim() != 0:
        raise ValueError("adj_t has a dense dimension, but must be sparse in both; make it with .to_sparse()")
    if adj_t.layout == torch.sparse_coo:
        adj_t = adj_t.coalesce()
        edge_index = adj_t.indices().flip(0)
    elif adj_t.layout == torch.sparse_csr:
        edge_index = torch.stack(expand_offsets(adj_t.crow_indices(), adj_t.col_indices()))
    else:
        edge_index = torch.stack(expand_offsets(adj_t.ccol_indices(), adj_t.row_indices())[::-1])
    return edge_index, adj_t.values(), (adj_t.shape[1], adj_t.shape[0])
