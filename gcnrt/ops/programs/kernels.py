"""Compiles each program once for each GPU. The machine code is kept on disk."""

import math

import torch

from gcnrt import forks
from gcnrt._native import C
from gcnrt.mx import nvrtc
from gcnrt.ops.programs.program import Program
from gcnrt.ops.programs.source import Source

_loaded: dict[tuple[Program, torch.device], C.ProgramKernel] = {}
_lock = forks.lock()


def can_generate(device: torch.device) -> bool:
    return device.type == "cuda" and nvrtc.is_available()


def kernel_for(program: Program, device: torch.device) -> C.ProgramKernel:
    kernel = _loaded.get((program, device))
    if kernel is not None:
        return kernel
    with _lock:
        if (program, device) not in _loaded:
            source, (major, minor) = Source(program), torch.cuda.get_device_capability(device)
            cubin = nvrtc.cubin_for(source.cuda(), 10 * major + minor)
            _loaded[program, device] = C.ProgramKernel(_layout(source), cubin, device)
        return _loaded[program, device]


def _layout(source: Source) -> C.ProgramLayout:
    program, tiling = source.program, source.tiling
    dtype = max(program.operands, key=lambda slot: (slot.width, slot.heads)).dtype
    moved = sum(
        slot.bytes for slot in (*program.operands, *program.slots) if slot.place not in (program.rows, "shared")
    )
    gathered = math.ceil(moved / (source.row_heads * program.width * dtype.itemsize))
    slots = ([C.ProgramSlot(*slot) for slot in each] for each in (program.operands, program.slots))
    sizes = source.row_heads, program.width, max(gathered, 1), tiling.pack, tiling.lanes, source.state_bytes
    return C.ProgramLayout(*slots, program.rows == "source", dtype, *sizes)
