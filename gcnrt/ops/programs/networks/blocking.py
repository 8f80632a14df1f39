"""How a block of threads takes a network's tiles, and how the weights reach it."""

import math
from typing import NamedTuple

from gcnrt.ops.programs.terms import Term

SPAN, GROUP_THREADS, RING_OFFSET = 16, 128, 1024  # As in csrc/kernels/edge_network.
# benchmarks/edge_networks.py sets these.
_WARPGROUPS = {32: 4, 64: 3, math.inf: 2}  # By the widest result of a GEMM, whose sums take the registers.
_PANEL, _MOST_STAGES, _DELAY_NS_OF_STEP = 128, 8, 400


class Blocking(NamedTuple):
    warpgroups: int  # Each takes 64 edges.
    panel: int  # The most columns of a step.
    stages: int  # The steps in shared memory.
    delay_ns: int  # From one warpgroup's start to the next one's.


def padded(width: int) -> int:
    return math.ceil(width / SPAN) * SPAN


def sizes_of(gemm: Term) -> tuple[int, int]:
    """Its inputs and outputs."""
    weight = gemm.args[1]
    return (weight.width, weight.heads) if gemm.op == "linear" else (weight.heads, weight.width)


def steps_of(gemm: Term, panel: int) -> tuple[int, int]:
    """How many it takes, and the bytes of the largest. See steps.cuh."""
    (inputs, outputs), is_split = sizes_of(gemm), gemm.args[1].detail[1].dtype.itemsize == 4
    terms, depth = (3, 32) if is_split else (1, 128)
    count = math.ceil(inputs / depth) * math.ceil(outputs / panel)
    return count, 2 * terms * min(padded(inputs), depth) * min(padded(outputs), panel)


def stream_of(gemms: list[Term], panel: int) -> tuple[int, int]:
    """The steps of a tile, and the bytes that each is given."""
    steps = [steps_of(each, panel) for each in gemms]
    return sum(count for count, _ in steps), max((size for _, size in steps), default=0)


def blocking_of(gemms: list[Term], shared_bytes: int) -> Blocking:
    """`shared_bytes` is the most that a block may have."""
    widest = max((sizes_of(each)[1] for each in gemms), default=math.inf)
    warpgroups = next(count for most, count in _WARPGROUPS.items() if widest <= most)
    steps, size = stream_of(gemms, _PANEL)
    fitting = min((shared_bytes - RING_OFFSET) // max(size, 1), RING_OFFSET // 32)
    stages = steps if steps <= fitting else min(fitting, _MOST_STAGES)
    return Blocking(warpgroups, _PANEL, stages, _DELAY_NS_OF_STEP * stages // warpgroups)
