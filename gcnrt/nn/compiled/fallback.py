"""Why a layer's messages are left to PyG without a trace. Each check gives the reason as a clause, or None."""

from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import IS_REPLICA
from gcnrt._pyg import DECOMPOSED_LAYERS, EXPLAIN, GENERATED_PROPAGATE, hook_tables
from gcnrt.devices import has_kernels, why_no_kernels
from gcnrt.nn import fallback
from gcnrt.nn.pyg import EdgeIndex

_HOOKS = hook_tables("propagate", "message", "aggregate")


def in_design(layer: Any) -> str | None:
    """Something in the way that the layer is written. `accelerate` leaves such a layer as it is."""
    return None if fallback.is_stock(type(layer).propagate, "propagate") else "its propagate method is overridden"


def in_layer(layer: Any) -> str | None:
    """Something that the user did to the layer, and may undo. It is checked on every call."""
    state = layer.__dict__
    if state[EXPLAIN]:
        return "it is being explained, and the masks multiply single messages"
    if state[DECOMPOSED_LAYERS] != 1:
        return "it has decomposed_layers"
    if state.get(IS_REPLICA):
        return "it is a replica, which DataParallel makes afresh for each step"
    for hooks, stage in _HOOKS:
        if state[hooks]:
            return f"it has a hook on {stage}"
    own = state.get("propagate")
    if own is not None and getattr(own, "__func__", None) is not getattr(type(layer), GENERATED_PROPAGATE):
        return "its propagate method is replaced"
    return None


def in_edges(layer: Any, edge_index: Any) -> str | None:
    if not isinstance(edge_index, Tensor) or edge_index.layout != torch.strided:
        return "its edges are a sparse matrix, and not an edge_index"
    if edge_index.dtype not in (torch.int64, torch.int32) or edge_index.dim() != 2 or not edge_index.numel():
        return "its edge_index is empty, or is not a matrix of int64 or int32"
    if not has_kernels(edge_index.device):
        return f"its edges are on {why_no_kernels(edge_index.device)}"
    is_sorted = isinstance(edge_index, EdgeIndex) and edge_index.is_sorted_by_col
    if is_sorted and layer.fuse and layer.SUPPORTS_FUSED_EDGE_INDEX:
        return "PyG calls its message_and_aggregate for a sorted EdgeIndex"
    return None
