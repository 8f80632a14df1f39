"""What sends a layer down PyG's own path. Each check gives the reason as a clause, or None.

The checks run on every call, and under torch.compile, so they are plain look-ups.
"""

from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import has_global_hooks, has_hooks
from gcnrt._pyg import EXPLAIN, hook_tables, is_generated
from gcnrt.devices import has_kernels, why_no_kernels
from gcnrt.graph import Graph
from gcnrt.modes import is_leaving_python
from gcnrt.nn.partitioned import refuse_partitioned
from gcnrt.nn.pyg import HAS_PYG, MessagePassing, SparseTensor
from gcnrt.ops.primitive import FLOATS

METHODS = ("message", "aggregate", "update", "message_and_aggregate")
_HOOKS = hook_tables("propagate", "message", "aggregate", "message_and_aggregate")
_EDGE_UPDATE_HOOKS = hook_tables("edge_update")
ALL_HOOKS = _HOOKS + _EDGE_UPDATE_HOOKS
_MATRIX_LAYOUTS = (torch.sparse_csr, torch.sparse_coo, torch.sparse_csc)

REDUCTIONS: dict[type, str] = {}  # By the type of a layer's `aggr_module`.
if HAS_PYG:
    from torch_geometric.nn import aggr

    REDUCTIONS = {
        aggr.SumAggregation: "sum",
        aggr.MeanAggregation: "mean",
        aggr.MaxAggregation: "max",
        aggr.MinAggregation: "min",
    }


def is_stock(method: Any, name: str) -> bool:
    """Whether this is PyG's "propagate" or "edge_updater", or one that it generates in a module of its own."""
    function = getattr(method, "__func__", method)
    return function is getattr(MessagePassing, name) or is_generated(function, name)


def _guard(module: torch.nn.Module, methods: tuple[str, ...]) -> None:
    """Makes compiled code notice a later replacement of these methods, which a look into `__dict__` does not."""
    for name in methods:
        getattr(module, name)


def in_torch() -> str | None:
    """Something about how torch is running, which holds for every layer."""
    if is_leaving_python():
        return "it was traced for TorchScript or ONNX, which cannot hold the kernels"
    return "a global module hook was registered" if HAS_PYG and has_global_hooks() else None


def in_layer(layer: Any) -> str | None:
    """Something that the user did to the layer, and that only PyG's message passing honours."""
    state, cls = layer.__dict__, type(layer)
    if torch.compiler.is_dynamo_compiling():
        _guard(layer, (*METHODS, "propagate"))
    if state[EXPLAIN]:
        return "it is being explained, and the masks multiply single messages"
    for hooks, stage in _HOOKS:
        if state[hooks]:
            return f"it has a hook on {stage}"
    for name, stock in cls._stock_methods:
        # Not through the bound method: under torch.compile, getattr does not find its `__func__`.
        if (getattr(state[name], "__func__", None) if name in state else getattr(cls, name)) is not stock:
            return f"its {name} method is overridden"
    if cls._overrides_propagate or ("propagate" in state and not is_stock(state["propagate"], "propagate")):
        return "its propagate method is overridden"
    if (patched := cls._pyg_code.patched()) is not None:
        return f"PyG's {patched} has been replaced"
    return None


def in_edge_update(layer: Any) -> str | None:
    """The same for a layer that PyG scores with `edge_updater`."""
    state, cls = layer.__dict__, type(layer)
    if torch.compiler.is_dynamo_compiling():
        _guard(layer, ("edge_update", "edge_updater"))
    for hooks, stage in _EDGE_UPDATE_HOOKS:
        if state[hooks]:
            return f"it has a hook on {stage}"
    if "edge_update" in state or cls.edge_update is not cls._stock_edge_update:
        return "its edge_update method is overridden"
    if cls._overrides_edge_updater or ("edge_updater" in state and not is_stock(state["edge_updater"], "edge_updater")):
        return "its edge_updater method is overridden"
    return None


def in_aggregations(aggregations: list[Any]) -> str | None:
    for aggregation in aggregations:
        if type(aggregation) not in REDUCTIONS:
            return f"it aggregates with {type(aggregation).__name__}, and the kernels do sum, mean, max and min"
        if has_hooks(aggregation):
            return "its aggregation module has a hook"
    return None


def in_features(x: Any, node_dim: int, may_be_sparse: bool) -> str | None:
    if not isinstance(x, Tensor):
        return f"its features are a {type(x).__name__}, not a tensor"
    if x.dtype not in FLOATS:
        return f"its features are {x.dtype}, and the kernels take real floating-point types"
    if not has_kernels(x.device):
        return f"its features are on {why_no_kernels(x.device)}"
    rank = x.dim()
    if rank < 2 or (node_dim != -2 and node_dim != rank - 2):
        return f"its node_dim is {node_dim}, and the kernels want nodes in the last dimension but one"
    return None if may_be_sparse or x.layout == torch.strided else "its features are sparse"


def in_edges(edges: Any, is_fused: bool, normalizes: bool, reduction: str) -> str | None:
    """`is_fused` is PyG's word for a layer that multiplies by a sparse matrix, and so heeds its values."""
    if isinstance(edges, Tensor):
        if edges.layout == torch.strided:
            return None
        if edges.layout not in _MATRIX_LAYOUTS or edges.dim() != 2:
            return "its adjacency is not a COO, CSR or CSC matrix of scalars"
        if normalizes and edges.layout == torch.sparse_csc:
            return "a CSC adjacency cannot be normalised"
        if normalizes and reduction != "sum":
            return f"it takes the {reduction} over a normalised torch.sparse adjacency"
    elif isinstance(edges, Graph):
        return None
    elif not isinstance(edges, SparseTensor):
        refuse_partitioned(edges)
        return f"its edge_index is a {type(edges).__name__}, not a tensor, a sparse matrix or a gcnrt.Graph"
    elif edges.dim() != 2:
        return "its adjacency has a vector for each edge"
    return None if is_fused else "it has a sparse adjacency, and an aggr that is not a single name"


def in_pattern(edges: Any, has_features: bool) -> str | None:
    """`in_edges` for a layer that passes a message along each entry of a matrix, whose values may be vectors."""
    if not isinstance(edges, Tensor):
        return None if isinstance(edges, SparseTensor) else in_edges(edges, True, False, "sum")
    if edges.layout == torch.strided:
        return None
    if edges.layout not in (torch.sparse_coo, torch.sparse_csr) or edges.dim() - edges.dense_dim() != 2:
        return "its adjacency is not a COO or CSR matrix"
    if has_features and edges.layout == torch.sparse_coo and not edges.is_coalesced():
        return "it has edge features for a COO matrix that is not coalesced, whose entries have no settled order"
    return None
