"""How a block of threads takes a network's tiles, and how the weights reach it."""

import math
from typing import NamedTuple

from gcnrt.ops.programs.networks.gemm_order import Order, order_of
from gcnrt.ops.programs.networks.registers import Stash
from gcnrt.ops.programs.networks.schedule import schedule
from gcnrt.ops.programs.networks.steps import Stepping, sizes_of
from gcnrt.ops.programs.program import Program

GROUP_THREADS, STAGES_OFFSET, _MOST_RESIDENT_STEPS = 128, 8192 + 1024, 32  # As in csrc/kernels/edge_network.
# benchmarks/edge_networks.py sets these.
_REGISTERS = {4: 72, 3: 112, 2: 200}  # What a lane has for its values, by the warpgroups of a block.
# With the stages of a ring that cannot hold all steps. More take from L1, which holds the loads that are under way.
_NARROW, _WIDE = (Stepping(64, 128, 128), 3), (Stepping(32, 128, 64), 5)


class Blocking(NamedTuple):
    warpgroups: int  # Each takes 64 edges.
    registers: int
    stepping: Stepping
    stages: int  # The steps in shared memory.
    gemms: Order


def _stepping_of(program: Program, room: float = math.inf) -> tuple[Stepping, int]:
    is_wide = any(max(sizes_of(each)) > 128 for each in program.gemms)
    return _WIDE if is_wide or room < 2 * _NARROW[0].stream_of(program.gemms)[1] else _NARROW


def stash_of(program: Program) -> int:
    """The values that a lane stashes, where shared memory is no limit."""
    stepping, registers = _stepping_of(program)[0], max(_REGISTERS.values())
    return Stash(program, schedule(program, order_of(program, registers, stepping)), registers, stepping).size


def blocking_of(program: Program, shared_bytes: int) -> Blocking:
    """As many warpgroups as need no stash. `shared_bytes` is the most that a block may have."""
    room = shared_bytes - STAGES_OFFSET
    stepping, most_stages = _stepping_of(program, room)
    gemms = order_of(program, max(_REGISTERS.values()), stepping)
    tasks = schedule(program, gemms)
    stashes = ((count, Stash(program, tasks, registers, stepping)) for count, registers in _REGISTERS.items())
    warpgroups = next((count for count, stash in stashes if stash.fits and not stash.waits), min(_REGISTERS))
    steps, size = stepping.stream_of(program.gemms)
    fitting = min(room // max(size, 1), _MOST_RESIDENT_STEPS)
    stages = steps if steps <= fitting else min(fitting, most_stages)
    return Blocking(warpgroups, _REGISTERS[warpgroups], stepping, stages, gemms)
