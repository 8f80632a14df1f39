"""Matrices of 8-bit elements with shared scales, and their GEMMs. See docs/precision.md.

Example:
    >>> a, b = mx.quantize(x, "int8"), mx.quantize(weight, "int8")
    >>> y = mx.matmul(a, b.t(), out_element="int8").dequantize()
"""

from gcnrt.mx.api import matmul, quantize
from gcnrt.mx.quantized import Quantized, dequantize

__all__ = ["Quantized", "dequantize", "matmul", "quantize"]
