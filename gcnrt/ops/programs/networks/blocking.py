"""How a block of threads takes a network's tiles, and how the weights reach it."""

from typing import NamedTuple

from gcnrt.ops.programs.networks.gemm_order import Order, order_of
from gcnrt.ops.programs.networks.registers import Stash
from gcnrt.ops.programs.networks.schedule import schedule
from gcnrt.ops.programs.networks.steps import Stepping, sizes_of
from gcnrt.ops.programs.program import Program

GROUP_THREADS, RING_OFFSET, _MOST_RESIDENT_STEPS = 128, 1024, 32  # As in csrc/kernels/edge_network.
# benchmarks/edge_networks.py sets these.
_REGISTERS = {4: 72, 3: 112, 2: 200}  # What a lane has for its values, by the warpgroups of a block.
# With the stages of a ring that cannot hold all steps. More take from L1, which holds the loads that are under way.
_NARROW, _WIDE = (Stepping(64, 128, 128), 4), (Stepping(32, 128, 64), 5)


class Blocking(NamedTuple):
    warpgroups: int  # Each takes 64 edges.
    registers: int
    stepping: Stepping
    stages: int  # The steps in shared memory.
    gemms: Order


def blocking_of(program: Program, shared_bytes: int) -> Blocking:
    """As many warpgroups as need no stash. `shared_bytes` is the most that a block may have."""
    is_wide = any(max(sizes_of(each)) > 128 for each in program.gemms)
    stepping, most_stages = _WIDE if is_wide else _NARROW
    gemms = order_of(program, max(_REGISTERS.values()), stepping)
    tasks = schedule(program, gemms)
    stashes = ((count, Stash(program, tasks, registers, stepping)) for count, registers in _REGISTERS.items())
    warpgroups = next((count for count, stash in stashes if stash.fits and not stash.waits), min(_REGISTERS))
    steps, size = stepping.stream_of(program.gemms)
    fitting = min((shared_bytes - RING_OFFSET) // max(size, 1), _MOST_RESIDENT_STEPS)
    stages = steps if steps <= fitting else min(fitting, most_stages)
    return Blocking(warpgroups, _REGISTERS[warpgroups], stepping, stages, gemms)
