"""What the passes know of where a flow will run, and what the analyzer made of it."""

from typing import NamedTuple

import torch

from gcnrt.compiler.errors import Line
from gcnrt.devices import lacks_tensor_core_kernels, running_capability
from gcnrt.ops.programs.kernels import can_generate

MOST_RECOMPUTED_INPUTS = 8  # Each takes a thread two registers for each of its columns.
_FAST_FLOAT64 = (80, 90, 100)  # On other GPUs it takes 32 or 64 times as long as float32.


class Target(NamedTuple):
    """It bears on speed alone, so no guard watches it."""

    generates: bool = False
    has_fast_float64: bool = False
    degree: float = 0.0  # Edges for each node, in the graph that was traced.
    edges: int = 0
    generates_networks: bool = False  # They need tensor cores.

    def recomputes(self, inputs: int, outputs: int) -> bool:
        """Whether a kernel applies a linear map of these widths itself, and so never stores its result.

        The weight's gradient is first summed for each node, which must take less memory than the edges' rows would.
        """
        return self.generates and 0 < inputs <= min(MOST_RECOMPUTED_INPUTS, outputs / 4, self.degree / 2)


class Verdict(NamedTuple):
    """Who runs a stretch of work on edges, and why."""

    runner: str
    reason: str
    line: Line | None


def target_of(device: torch.device, edges: int | None, nodes: int | None) -> Target:
    if not can_generate(device):
        return Target()
    is_fast = device.type != "cuda" or running_capability(device) in _FAST_FLOAT64
    degree = edges / nodes if edges and nodes else 0.0
    return Target(True, is_fast, degree, edges or 0, not lacks_tensor_core_kernels(device))
