"""Compiles whole models, PyG layers' messages and layers written as three functions into the primitives.

Python ──Dynamo──▶ ATen graph ──annotate──▶ flows ──passes──▶ flows of primitives ──codegen──▶ programs
"""

from gcnrt.compiler.description import Description
from gcnrt.compiler.errors import CompileWarning, InterpretedWarning, Untraceable
from gcnrt.compiler.functions.markers import softmax_over_incoming
from gcnrt.compiler.layer import FusedLayer, fuse
from gcnrt.compiler.messages import compile_messages

__all__ = [
    "CompileWarning",
    "Description",
    "FusedLayer",
    "InterpretedWarning",
    "Untraceable",
    "compile_messages",
    "fuse",
    "softmax_over_incoming",
]
