"""The steps that a GEMM goes in, as csrc/kernels/edge_network/steps.cuh takes them."""

import math

from gcnrt.ops.programs.terms import Term

_SPAN = 16


def padded(width: int) -> int:
    return math.ceil(width / _SPAN) * _SPAN


def sizes_of(gemm: Term) -> tuple[int, int]:
    """Its inputs and outputs."""
    weight = gemm.args[1]
    return (weight.width, weight.heads) if gemm.op == "linear" else (weight.heads, weight.width)


def form_of(gemm: Term) -> tuple[int, int]:
    """The 16-bit terms of an element, and the depth of a step."""
    return (3, 32) if gemm.args[1].detail[1].dtype.itemsize == 4 else (1, 128)


def steps_of(gemm: Term, panel: int) -> tuple[int, int]:
    """How many it takes, and the bytes of the largest."""
    (inputs, outputs), (terms, depth) = sizes_of(gemm), form_of(gemm)
    count = math.ceil(inputs / depth) * math.ceil(outputs / panel)
    return count, 2 * terms * min(padded(inputs), depth) * min(padded(outputs), panel)


def stream_of(gemms: list[Term], panel: int) -> tuple[int, int]:
    """The steps of a tile, and the bytes that each is given."""
    steps = [steps_of(each, panel) for each in gemms]
    return sum(count for count, _ in steps), max((size for _, size in steps), default=0)
