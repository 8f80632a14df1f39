"""Compiles the `propagate` of a MessagePassing layer for which gcnrt has no layer of its own."""

from gcnrt.nn.compiled.fallback import in_design, in_layer
from gcnrt.nn.compiled.layer import STATE, Compiled, compile_layer, compiled_class, last_call

__all__ = ["STATE", "Compiled", "compile_layer", "compiled_class", "in_design", "in_layer", "last_call"]
