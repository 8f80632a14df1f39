"""Programs that the compiler makes of others once gradients are taken, each with the positions of its operands."""

import torch

from gcnrt.ops.programs.program import Program, write
from gcnrt.ops.programs.terms import Slot, apply, load, where

MASK = Slot("edge", torch.float32, 1, 1)


def with_only(program: Program, positions: list[int]) -> tuple[Program, list[int]]:
    """These of its results, in this order."""
    return write(program.rows, [program.results[at] for at in positions])


def with_mask(program: Program) -> tuple[Program, list[int]]:
    """Of a network. Where one more operand is zero, an edge stores zeros and adds nothing, whatever its values."""
    is_real = apply("ne", load(len(program.operands), MASK), 0)
    return write(program.rows, [each._replace(terms=(where(is_real, each.terms[0], 0),)) for each in program.results])
