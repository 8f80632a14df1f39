"""Compiles the `propagate` of a MessagePassing layer for which gcnrt has no layer of its own."""

from gcnrt.nn.compiled.fallback import in_design, in_layer
from gcnrt.nn.compiled.layer import Compiled, compile_layer, last_call

__all__ = ["Compiled", "compile_layer", "in_design", "in_layer", "last_call"]
