"""The three operations on plain tensors, with row-major scalings. Tracers see them as operators of torch."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.devices import lacks_tensor_core_kernels
from gcnrt.modes import is_eager
from gcnrt.mx import tuning
from gcnrt.mx.formats import WIDE_TYPES, scales_shape

_PACK = 16  # Rows of 8-bit elements are padded to a multiple of it.

_library = torch.library.Library("gcnrt", "FRAGMENT")
_native_format = functools.cache(C.MxFormat)


def _operator(fake: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Registers a function as gcnrt::mx_NAME. Eager calls skip the dispatcher."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        name = f"mx_{function.__name__}"
        # Without exact strides, a compiler could hand over a transposed copy, to be copied back at each call.
        tags = (torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides)
        _library.define(name + torch.library.infer_schema(function, mutates_args=()), tags=tags)
        _library.impl(name, function, "CompositeExplicitAutograd")
        torch.library.register_fake(f"gcnrt::{name}", fake, lib=_library)
        operator = getattr(torch.ops.gcnrt, name).default
        return lambda *args: function(*args) if is_eager() else operator(*args)

    return register


def _fake_result(like: Tensor, columns: int, *out: Any) -> tuple[Tensor, Tensor]:
    (element, scaling, scale_type), shape = out, (like.shape[0], columns)
    if element in WIDE_TYPES:
        return like.new_empty(shape, dtype=element), like.new_empty(0, dtype=scale_type)
    data = like.new_empty_strided(shape, ((columns + _PACK - 1) // _PACK * _PACK, 1), dtype=element)
    return data, like.new_empty(scales_shape(shape, scaling), dtype=scale_type)


@_operator(lambda x, *out: _fake_result(x, x.shape[1], *out))
def quantize(x: Tensor, element: torch.dtype, scaling: str, scale_type: torch.dtype) -> tuple[Tensor, Tensor]:
    return C.mx_quantize(x, _native_format(element, scaling, scale_type))


@_operator(lambda data, scales, scaling, dtype: data.new_empty(data.shape, dtype=dtype))
def dequantize(data: Tensor, scales: Tensor, scaling: str, dtype: torch.dtype) -> Tensor:
    return C.mx_dequantize((data, scales, scaling), dtype)


@_operator(lambda *args: _fake_result(args[0], args[3].shape[0], *args[7:10]))
def matmul(
    a: Tensor,
    a_scales: Tensor,
    a_scaling: str,
    b: Tensor,
    b_scales: Tensor,
    b_scaling: str,
    bias: Tensor | None,
    element: torch.dtype,
    scaling: str,
    scale_type: torch.dtype,
    portable: bool,
) -> tuple[Tensor, Tensor]:
    """a @ b.T + bias. A wide result's scales are empty."""
    out = element, scaling, scale_type
    gemm = C.MxGemm((a, a_scales, a_scaling), (b, b_scales, b_scaling), bias, _native_format(*out))
    if lacks_tensor_core_kernels(a.device):
        left, right = (
            C.mx_dequantize(each, torch.float32) for each in ((a, a_scales, a_scaling), (b, b_scales, b_scaling))
        )
        with torch.autocast(a.device.type, enabled=False):
            y = torch.nn.functional.linear(left, right, None if bias is None else bias.float())
        if element in WIDE_TYPES:
            return y.to(element), a.new_empty(0, dtype=scale_type)
        return C.mx_quantize(y, _native_format(*out))
    kernel = None
    if a.is_cuda:
        formats = a.dtype, a_scaling, a_scales.dtype, b.dtype, b_scaling, b_scales.dtype, *out
        kernel = tuning.kernel_for(gemm, tuning.Case(a.device, formats, len(a).bit_length(), b.shape, portable))
    data, scales = gemm.run(kernel)
    return data, a.new_empty(0, dtype=scale_type) if scales is None else scales
