"""The steps that a GEMM goes in, as csrc/kernels/edge_network/steps.cuh takes them."""

import math
from typing import NamedTuple

from gcnrt.ops.programs.terms import Term

_SPAN, _DEPTH_IN_16_BITS = 16, 128


def padded(width: int) -> int:
    return math.ceil(width / _SPAN) * _SPAN


def sizes_of(gemm: Term) -> tuple[int, int]:
    """Its inputs and outputs."""
    weight = gemm.args[1]
    return (weight.width, weight.heads) if gemm.op == "linear" else (weight.heads, weight.width)


class Stepping(NamedTuple):
    depth: int  # The most inputs of a step in float32.
    panel: int  # Its most outputs.
    unit: int  # The most outputs of one batch of instructions. See linear.cuh.

    def form_of(self, gemm: Term) -> tuple[int, int]:
        """The 16-bit terms of an element, and the depth of a step."""
        return (3, self.depth) if gemm.args[1].detail[1].dtype.itemsize == 4 else (1, _DEPTH_IN_16_BITS)

    def steps_of(self, gemm: Term) -> tuple[int, int]:
        """How many it takes, and the bytes of the largest."""
        (inputs, outputs), (terms, depth) = sizes_of(gemm), self.form_of(gemm)
        count = math.ceil(inputs / depth) * math.ceil(outputs / self.panel)
        return count, 2 * terms * min(padded(inputs), depth) * min(padded(outputs), self.panel)

    def stream_of(self, gemms: list[Term]) -> tuple[int, int]:
        """The steps of a tile, and the bytes that each is given."""
        steps = [self.steps_of(each) for each in gemms]
        return sum(count for count, _ in steps), max((size for _, size in steps), default=0)
