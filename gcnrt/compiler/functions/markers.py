"""Operators that exist only in traces, to mark where data enters and where it changes place."""

from typing import Any

import torch
from torch import Tensor

_library = torch.library.Library("gcnrt_flow", "DEF")
_library.define("count(Tensor anchor, str of) -> SymInt")
_library.define("begin(Tensor anchor, str function, bool is_square) -> Tensor")
_library.define("enter(Tensor origin, str kind, str of, int position, SymInt[] shape, ScalarType dtype) -> Tensor")
_library.define("softmax(Tensor logits) -> Tensor")


@torch.library.register_fake("gcnrt_flow::count", lib=_library)
def _count(anchor: Tensor, of: str) -> Any:
    """Of "edges" or "nodes", or the "degree". Code that asks what it is cannot be traced."""
    return torch.library.get_ctx().new_dynamic_size(min=2 if of == "edges" else 1)


@torch.library.register_fake("gcnrt_flow::begin", lib=_library)
def _begin(anchor: Tensor, function: str, is_square: bool) -> Tensor:
    return torch.empty_like(anchor)


@torch.library.register_fake("gcnrt_flow::enter", lib=_library)
def _enter(origin: Tensor, kind: str, of: str, position: int, shape: list[int], dtype: torch.dtype) -> Tensor:
    """`kind` is "data", "type data", "ids", "message", "reduced" or "result". Data is the entry at this position."""
    return origin.new_empty(shape, dtype=dtype)


@torch.library.register_fake("gcnrt_flow::softmax", lib=_library)
def _softmax(logits: Tensor) -> Tensor:
    return torch.empty_like(logits)


_operators = torch.ops.gcnrt_flow
COUNT, BEGIN, ENTER, SOFTMAX = (getattr(_operators, name).default for name in ("count", "begin", "enter", "softmax"))


def softmax_over_incoming(logits: Tensor) -> Tensor:
    """In a function given to `compile_messages`: [E, ...] to their softmax over the edges that share a target."""
    return SOFTMAX(logits)
