"""Compiles a block of operations that a graph repeats, such as a deep model's layer, once."""

from gcnrt.compiler.blocks.linking import compile_in_blocks

__all__ = ["compile_in_blocks"]
