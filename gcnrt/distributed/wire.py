"""Rows as the bytes that travel. All that belongs to a row lies together, so that one exchange carries it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gcnrt import mx
from gcnrt.choice import current
from gcnrt.ops.low_precision import ELEMENTS, applies

Layout = list[tuple[torch.dtype, int]]  # The type and width of each matrix.


def pack(matrices: Sequence[Tensor]) -> tuple[Tensor, Layout]:
    """Matrices with the same R rows, side by side as uint8 [R, bytes]."""
    layout = [(each.dtype, each.shape[1]) for each in matrices]
    blocks = [_retyped(each, torch.uint8, each.shape[1] * each.element_size()) for each in matrices]
    return blocks[0] if len(blocks) == 1 else torch.cat(blocks, 1), layout


def unpack(packed: Tensor, layout: Layout) -> list[Tensor]:
    blocks = packed.split([dtype.itemsize * width for dtype, width in layout], 1)
    if len(blocks) > 1:  # Copies, because a block may start at an address that its type cannot.
        blocks = tuple(block.clone(memory_format=torch.contiguous_format) for block in blocks)
    return [_retyped(block, dtype, width) for block, (dtype, width) in zip(blocks, layout, strict=True)]


def select_rows(matrix: Tensor, rows: Tensor) -> Tensor:
    """`index_select` for any type. torch has none for uint16, the type of the widest CBSR's columns."""
    packed, layout = pack([matrix])
    return unpack(packed.index_select(0, rows), layout)[0]


def flat(tensor: Tensor) -> Tensor:
    """With the stride 1, which a view as another type needs, and which `flatten` does not give a single element."""
    return tensor.contiguous().as_strided((tensor.numel(),), (1,))


def _retyped(matrix: Tensor, dtype: torch.dtype, width: int) -> Tensor:
    if matrix.numel() == 0:
        return matrix.new_empty(len(matrix), width, dtype=dtype)
    return flat(matrix).view(dtype).view(-1, width)


def precision_for(rows: Tensor) -> str | None:
    """That of `gcnrt.options`, for the rows that a sum would round too."""
    return current.precision if applies(rows, rows.shape[1]) else None


def encode(rows: Tensor, precision: str | None) -> list[Tensor]:
    """Each 8-bit row has a scale of its own, so its value does not depend on which others travel with it."""
    if precision not in ELEMENTS:
        return [rows if precision is None else rows.bfloat16()]
    quantized = mx.quantize(rows, ELEMENTS[precision], "row")
    return [quantized.data, quantized.scales]


def decode(matrices: Sequence[Tensor], dtype: torch.dtype) -> Tensor:
    if len(matrices) == 1:
        return matrices[0].to(dtype)
    return mx.Quantized(matrices[0], matrices[1], "row").dequantize(dtype)
