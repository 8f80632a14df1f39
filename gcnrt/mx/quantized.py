"""A matrix as 8-bit elements and their scales."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gcnrt.graph.inputs import check_one_of
from gcnrt.mx import operators
from gcnrt.mx.formats import ELEMENTS, ROW_MAJOR, SCALE_TYPES, SPANS, TRANSPOSED, WIDE_TYPES, scales_shape


@dataclass(frozen=True, eq=False)
class Quantized:
    """A matrix whose value at [i, j] is `data[i, j]` times the scale of the span that holds it.

    `quantize` and `matmul` make these, and so may you, from tensors that were quantised elsewhere.

    Attributes:
        data: [R, C] in torch.float8_e4m3fn, torch.float8_e5m2 or torch.int8.
        scales: one for each span, in torch.float32 or torch.float8_e8m0fnu: [R, 1] for "row", [R, ceil(C / 32)] for
            "group32", [1, 1] for "tensor", and so on.
        scaling: as in `quantize`.

    Example:
        >>> mx.Quantized(torch.tensor([[1, -2]], dtype=torch.int8), torch.tensor([[0.5]]), "row").dequantize()
        tensor([[ 0.5000, -1.0000]])
    """

    data: Tensor
    scales: Tensor
    scaling: str

    def __post_init__(self) -> None:
        check_matrix("data", self.data, tuple(ELEMENTS.values()))
        check_matrix("scales", self.scales, tuple(SCALE_TYPES.values()))
        check_one_of("scaling", self.scaling, tuple(SPANS))
        needed = scales_shape(self.data.shape, self.scaling)
        if self.scales.shape != needed:
            raise ValueError(
                f"scales has shape {list(self.scales.shape)}, but {self.scaling!r} scaling of "
                f"{list(self.data.shape)} needs {list(needed)}"
            )

    @property
    def shape(self) -> torch.Size:
        """[R, C]."""
        return self.data.shape

    @property
    def device(self) -> torch.device:
        """Where the elements are."""
        return self.data.device

    def t(self) -> "Quantized":
        """The [C, R] transpose, sharing memory. Scales by row become scales by column: `matmul(x, weight.t())`."""
        return Quantized(self.data.t(), self.scales.t(), TRANSPOSED[self.scaling])

    def to(self, device: torch.device | str) -> "Quantized":
        """The same matrix on a device: `q.to("cuda")`."""
        device = torch.device(device)
        return Quantized(self.data.to(device), self.scales.to(device), self.scaling)

    def dequantize(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """The [R, C] values, as `mx.dequantize(self, dtype)` gives them."""
        return dequantize(self, dtype)


def dequantize(x: Quantized, dtype: torch.dtype = torch.float32) -> Tensor:
    """Each element times its scale: [R, C] in float32, float64, float16 or bfloat16.

    Example:
        >>> mx.dequantize(mx.quantize(torch.tensor([[127.0, 0.6]]), "int8"))
        tensor([[127.,   1.]])
    """
    check_quantized("x", x)
    check_one_of("dtype", dtype, (*WIDE_TYPES, torch.float64))
    if x.scaling not in ROW_MAJOR:
        return dequantize(x.t(), dtype).t()
    return operators.dequantize(x.data, x.scales, x.scaling, dtype)


def check_quantized(name: str, value: object) -> None:
    if not isinstance(value, Quantized):
        raise TypeError(f"{name} is a {type(value).__name__}, but must be an mx.Quantized; make one with mx.quantize")


def check_matrix(name: str, value: object, dtypes: tuple[torch.dtype, ...]) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} is a {type(value).__name__}, but must be a tensor")
    if value.dtype not in dtypes:
        raise TypeError(f"{name} is {value.dtype}, but must be one of {', '.join(map(str, dtypes))}")
    if value.dim() != 2:
        raise ValueError(f"{name} has shape {list(value.shape)}, but must have two dimensions")
