"""Compiles each program once for each GPU. The machine code is kept on disk."""

import math
import warnings
from collections.abc import Sequence

import torch
from torch import Tensor

from gcnrt import forks
from gcnrt._native import C
from gcnrt.mx import nvrtc
from gcnrt.ops.edge_primitives import Edges
from gcnrt.ops.programs.program import Program
from gcnrt.ops.programs.source import Source
from gcnrt.ops.programs.tiling import LONG_ROW

# A thread that goes through all heads at each edge is far slower than the analyzer expects of one.
_SERIAL_GROUP_SIZE = 8

_Key = tuple[Program, torch.device, bool]
_loaded: dict[_Key, C.ProgramKernel | None] = {}
_lock = forks.lock()


def can_generate(device: torch.device) -> bool:
    return device.type == "cuda" and nvrtc.is_available()


def launch(program: Program, edges: Edges, types: Tensor | None, operands: Sequence[Tensor]) -> list[Tensor] | None:
    """None if its kernel does not compile or load."""
    count, rows = edges.edge_index.shape[1], edges.targets if program.rows == "target" else edges.sources
    settings = edges.settings
    if program.sums_heads and settings[:2] == ("auto", 0) and 2 * count > _SERIAL_GROUP_SIZE * rows:
        settings = "sag", _SERIAL_GROUP_SIZE, settings[2]
    key = program, edges.edge_index.device, count >= LONG_ROW * rows
    kernel = _loaded.get(key) or _load(key)
    return None if kernel is None else kernel.run(*edges[:3], types, operands, *settings)


def _load(key: _Key) -> C.ProgramKernel | None:
    program, device, has_long_rows = key
    with _lock:
        if key not in _loaded:
            source, (major, minor) = Source(program, has_long_rows), torch.cuda.get_device_capability(device)
            try:
                _loaded[key] = C.ProgramKernel(
                    _layout(source), nvrtc.cubin_for(source.cuda(), 10 * major + minor), device
                )
            except RuntimeError as error:
                warnings.warn(f"gcnrt runs an edge program as primitives, because {error}", stacklevel=2)
                _loaded[key] = None
        return _loaded[key]


def _layout(source: Source) -> C.ProgramLayout:
    program, tiling = source.program, source.tiling
    dtype = max(program.operands, key=lambda slot: (slot.width, slot.heads)).dtype
    moved = sum(
        slot.bytes for slot in (*program.operands, *program.slots) if slot.place not in (program.rows, "shared")
    )
    gathered = math.ceil(moved / (source.row_heads * program.width * dtype.itemsize))
    operands, results = ([C.ProgramSlot(*slot) for slot in each] for each in (program.operands, program.slots))
    sizes = source.row_heads, program.width, max(gathered, 1), tiling.pack, tiling.lanes, source.state_bytes
    return C.ProgramLayout(operands, results, program.rows == "source", dtype, *sizes)
