"""Whether torch is running plainly, or something is tracing or transforming it."""

import sys

import torch

from gcnrt._compat import is_eager, is_jit_tracing, is_transforming, run_while_tracing

__all__ = ["is_eager", "is_exporting_to_onnx", "is_leaving_python", "is_transforming"]


def is_leaving_python() -> bool:
    """True under torch.jit.trace and both ONNX exporters, whose results must run without gcnrt, on any size."""
    return is_exporting_to_onnx() if torch.compiler.is_compiling() else is_jit_tracing()


@run_while_tracing
def is_exporting_to_onnx() -> bool:
    return "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export()
