"""How GPU threads share a program's columns. The runtime's analyzer chooses how they share its rows."""

import math
from typing import NamedTuple

from gcnrt.ops.programs.program import Program
from gcnrt.ops.programs.terms import Slot

WARP_LANES = 32
# benchmarks/edge_programs.py sets these.
LONG_ROW = 32  # From this many edges, a thread gains more by asking for four at once than it loses at a row's end.
_WIDE_ROW = 2048  # From this many columns, a row has threads to spare.
_IN_FLIGHT = {4: 8, 2: 24, 1: math.inf}  # The most registers that one edge's operands may take for each.
_BOOKKEEPING_REGISTERS, _REGISTERS_OF_TWO_BLOCKS = 20, 124


class Tiling(NamedTuple):
    """Each of a head's `lanes` threads holds `vectors` packs of `pack` adjacent columns."""

    pack: int
    vectors: int
    lanes: int

    @property
    def columns(self) -> int:
        return self.pack * self.vectors


def tiling_of(program: Program) -> Tiling:
    """With a `total` it depends on the width alone, so that every pass adds the columns in one order."""
    width, has_total = program.width, any(each.op == "total" for each in program.terms)
    is_16_bit = all(slot.dtype.itemsize == 2 for slot in (*program.operands, *program.slots) if slot.width > 1)
    pack = math.gcd(width, 8 if is_16_bit and not has_total else 4)
    packs = width // pack
    if has_total:
        lanes = 1 << (packs - 1).bit_length()
        lanes = lanes if lanes < WARP_LANES else min(lanes // 2, WARP_LANES)  # Two packs share each shuffle.
        return Tiling(pack, math.ceil(packs / lanes), lanes)
    if pack >= 4 and packs % 2 == 0 and program.heads * width >= _WIDE_ROW and not program.sums_heads:
        return Tiling(pack, 2, packs // 2)
    # With single columns, finding an edge would cost a thread more than its work there.
    counts = (1,) if pack >= 4 or width < 8 else (2,) if pack == 2 else (4, 3)
    vectors = min(counts, key=lambda count: -packs % count)
    return Tiling(pack, vectors, math.ceil(packs / vectors))


def occupancy_of(program: Program, tiling: Tiling, state_registers: int, has_long_rows: bool) -> tuple[int, int]:
    """The edges that a thread has in flight, and the blocks that must fit a multiprocessor."""

    def registers(slot: Slot) -> int:
        return math.ceil((tiling.columns if slot.width > 1 else 1) * slot.dtype.itemsize / 4)

    own = sum(registers(slot) for slot in program.operands if slot.place in (program.rows, "shared"))
    loaded = sum(map(registers, program.operands)) - own
    in_flight = next(count for count, most in _IN_FLIGHT.items() if loaded <= most)
    in_flight = min(in_flight, 1 if program.sums_heads else 4 if has_long_rows else 2)
    live = tiling.columns * (1 + len(program.terms).bit_length())
    needed = _BOOKKEEPING_REGISTERS + own + state_registers + in_flight * (loaded + 3) + live
    return in_flight, 2 if needed <= _REGISTERS_OF_TWO_BLOCKS else 1
