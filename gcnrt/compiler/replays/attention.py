"""Gives `scaled_dot_product_attention` a form that can be padded."""

import math
import operator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import fx
from torch.nn.attention import SDPBackend, sdpa_kernel

from gcnrt._dynamo.attention import ALIGNMENT
from gcnrt.compiler.aten.derivatives import needing_gradients, takes_gradient
from gcnrt.compiler.aten.nodes import argument, insert, name_of, replace, shape_of, value_of
from gcnrt.compiler.replays.symbols import ATTENTION
from gcnrt.ops import dense_attention  # noqa: F401 (it defines the operator)

aten, _DENSE_ATTENTION = torch.ops.aten, torch.ops.gcnrt_compiler.dense_attention.default


def restate_attention(graph: fx.Graph) -> AbstractContextManager[Any]:
    """As `dense_attention` where that serves. In the context that it returns, the rest becomes GEMMs and a softmax."""
    nodes = [node for node in graph.nodes if name_of(node) == ATTENTION]
    if not takes_gradient(graph):  # It has one derivative.
        needing = needing_gradients(graph)
        for node in nodes:
            if _can_be_fused(node) and argument(node, "attn_mask") not in needing:
                _fuse(node)
    return sdpa_kernel(SDPBackend.MATH) if nodes else nullcontext()


def _can_be_fused(node: fx.Node) -> bool:
    operands, y, mask = node.args[:3], value_of(node), argument(node, "attn_mask")
    if mask is None or any(argument(node, name) for name in ("dropout_p", "is_causal", "enable_gqa")):
        return False
    if y.dim() != 4 or value_of(mask).dim() != 4 or value_of(mask).dtype not in (torch.bool, y.dtype):
        return False
    batch, heads, _, width = shape_of(node)
    if any(
        value_of(x).dtype != y.dtype or (*shape_of(x)[:2], *shape_of(x)[3:]) != (batch, heads, width) for x in operands
    ):
        return False
    if shape_of(mask)[3] != shape_of(operands[1])[2] or isinstance(argument(node, "scale"), fx.Node):
        return False
    return type(width) is int and width % ALIGNMENT == 0 and not (y.is_cuda and y.dtype == torch.float64)


def _fuse(node: fx.Node) -> None:
    mask, y = argument(node, "attn_mask"), value_of(node)
    if value_of(mask).dtype == torch.bool:
        hidden = insert(node, aten.full_like.default, mask, -math.inf, dtype=y.dtype)
        mask = insert(node, aten.masked_fill.Scalar, hidden, mask, 0)
    operands = [insert(node, aten.transpose.int, each, 1, 2) for each in node.args[:3]]
    both = insert(node, _DENSE_ATTENTION, *operands, mask, argument(node, "scale"))
    replace(node, aten.transpose.int, insert(node, operator.getitem, both, 0), 1, 2)
