"""`scatter` on the pools' kernels, where they give PyG's result and are worth sorting the index."""

import contextlib
from typing import Any

import torch
from torch import Tensor
from torch.overrides import has_torch_function_variadic

from gcnrt.devices import has_kernels
from gcnrt.modes import is_eager
from gcnrt.ops.pooling import pool
from gcnrt.ops.primitive import FLOATS, PLAIN_TENSORS

_REDUCERS = {"sum": "sum", "add": "sum", "mean": "mean", "max": "max", "amax": "max", "min": "min", "amin": "min"}
_MOST_COUNT, _MOST_WIDTH = 2_000_000_000, 1 << 20  # The kernels' limits.

# On the CPU only the gradient of an extreme gains. The GPU's bounds are estimates from benchmarks/segments.py, where a
# sum of 1.5 million values loses and one of 128 million gains.
NARROWEST_EXTREME, NARROWEST_GPU_SUM, FEWEST_GPU_TERMS = 4, 16, 1 << 25


def reduced(src: Tensor, index: Tensor, dim: int, groups: Any, reduce: str) -> Tensor | None:
    """None leaves the call to torch, and so also the naming of any mistake in it."""
    reducer = _REDUCERS.get(reduce)
    if not is_eager() or type(src) not in PLAIN_TENSORS or reducer is None or src.numel() == 0:
        return None
    width = src.numel() // src.shape[dim]
    if not _pays(src, width, reducer) or not _fits(src, index, dim, groups, width):
        return None
    rows = src.movedim(dim, 0)
    with contextlib.suppress(IndexError) if src.is_cpu else contextlib.nullcontext():  # A GPU's is an earlier call's.
        flat = rows.reshape(-1, width)
        y = 0 - pool(-flat, index, groups, "max") if reducer == "min" else pool(flat, index, groups, reducer)
        return y.view(groups, *rows.shape[1:]).movedim(0, dim).contiguous()
    return None


def _pays(src: Tensor, width: int, reducer: str) -> bool:
    if reducer in ("max", "min"):
        return width >= NARROWEST_EXTREME and src.requires_grad and torch.is_grad_enabled()
    return src.is_cuda and width >= NARROWEST_GPU_SUM and src.numel() >= FEWEST_GPU_TERMS


def _fits(src: Tensor, index: Tensor, dim: int, groups: Any, width: int) -> bool:
    if type(index) is not Tensor or has_torch_function_variadic(src, index):  # `capture` pads torch's form.
        return False
    is_dense = src.layout == index.layout == torch.strided and src.device == index.device and has_kernels(src.device)
    is_typed = src.dtype in FLOATS and index.dtype in (torch.int64, torch.int32) and type(groups) is int
    is_within = is_typed and 0 < groups <= _MOST_COUNT and len(index) <= _MOST_COUNT and width <= _MOST_WIDTH
    return is_dense and is_within and len(index) == src.shape[dim]
