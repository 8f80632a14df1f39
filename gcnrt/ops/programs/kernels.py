"""Compiles each program once for each GPU. The machine code is kept on disk."""

import functools
import math
import os
import warnings
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from gcnrt import forks
from gcnrt._native import C
from gcnrt.choice import current
from gcnrt.devices import lacks_tensor_core_kernels, running_capability
from gcnrt.mx import nvrtc
from gcnrt.ops.edge_primitives import Edges
from gcnrt.ops.programs.decomposition import Rows
from gcnrt.ops.programs.networks.blocking import blocking_of
from gcnrt.ops.programs.networks.source import NetworkSource
from gcnrt.ops.programs.networks.splitting import parts_of
from gcnrt.ops.programs.program import Program
from gcnrt.ops.programs.source import Source
from gcnrt.ops.programs.tiling import LONG_ROW

# A thread that goes through all heads at each edge is far slower than the analyzer expects of one.
_SERIAL_GROUP_SIZE = 8
_MOST_COMPILERS = 8
MOST_GEMMS = 32  # Of a kernel, whose code is all unrolled. Only high derivatives have more.

_Key = tuple[Program, torch.device, bool]  # With whether rows are long, or for a network whether it is portable.
_loaded: dict[_Key, Any] = {}
_compiling: dict[_Key, Future[Any]] = {}
_lock = forks.lock()


def can_generate(device: torch.device) -> bool:
    return device.type == "cuda" and nvrtc.is_available()


def launch(program: Program, edges: Rows, types: Tensor | None, operands: Sequence[Tensor]) -> list[Tensor] | None:
    """None if its kernel does not compile or load."""
    if program.is_network or not isinstance(edges, Edges):
        return _launch_network(program, edges, types, operands)
    count, rows = edges.edge_index.shape[1], edges.targets if program.rows == "target" else edges.sources
    settings = edges.settings
    if program.sums_heads and settings[:2] == ("auto", 0) and 2 * count > _SERIAL_GROUP_SIZE * rows:
        settings = "sag", _SERIAL_GROUP_SIZE, settings[2]
    key = program, edges.edge_index.device, count >= LONG_ROW * rows
    kernel = _loaded.get(key) or _load(key)
    return None if kernel is None else kernel.run(*edges[:3], types, operands, *settings)


def _launch_network(program: Program, edges: Rows, types: Tensor | None, operands: Sequence[Tensor]) -> Any:
    graph = edges[:3] if isinstance(edges, Edges) else (None, edges, edges)
    device, tensors = (operands[0] if graph[0] is None else graph[0]).device, dict(enumerate(operands))
    for part, keys, result_keys in parts_of(program):
        key = part, device, current.choice.portable
        if (kernel := _loaded.get(key) or _load(key)) is None:
            return None
        tensors.update(zip(result_keys, kernel.run(*graph, types, [tensors[at] for at in keys]), strict=True))
    return [tensors[at] for at in range(len(operands), len(tensors))]


def _load(key: _Key) -> Any:
    program = key[0]
    with _lock:
        if key not in _loaded:
            try:
                _loaded[key] = (_network if program.is_network else _pass)(*key)
            except RuntimeError as error:
                warnings.warn(f"gcnrt runs an edge program as primitives, because {error}", stacklevel=2)
                _loaded[key] = None
        return _loaded[key]


def _pass(program: Program, device: torch.device, has_long_rows: bool) -> C.ProgramKernel:
    source = Source(program, has_long_rows)
    return C.ProgramKernel(_layout(source), nvrtc.code_for(source.cuda(), device), device)


def compile_ahead(program: Program, device: torch.device) -> None:
    """Starts on a network that is about to be run. Each takes seconds, so several are compiled side by side."""
    for part, *_ in parts_of(program) if can_generate(device) and program.is_network else ():
        with _lock:
            key = part, device, False
            if _is_for_tensor_cores(part, device) and key not in _loaded and key not in _compiling:
                _compiling[key] = _compilers().submit(_network_code, *key)


@functools.cache
def _compilers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_COMPILERS), "gcnrt-nvrtc")


def _is_for_tensor_cores(program: Program, device: torch.device) -> bool:
    has_float64 = any(each.dtype == torch.float64 for each in program.terms + program.slots)
    return len(program.gemms) <= MOST_GEMMS and not has_float64 and not lacks_tensor_core_kernels(device)


def _network_code(program: Program, device: torch.device, is_portable: bool) -> tuple[tuple[int, ...], bytes]:
    shared_bytes = torch.cuda.get_device_properties(device).shared_memory_per_block_optin  # type: ignore[attr-defined]
    source = NetworkSource(program, blocking_of(program, shared_bytes))
    cubin = nvrtc.code_for(source.cuda(with_wgmma=running_capability(device) == 90 and not is_portable), device)
    return source.sizes, cubin


def _network(program: Program, device: torch.device, is_portable: bool) -> C.NetworkKernel | None:
    if not _is_for_tensor_cores(program, device):
        return None
    started = _compiling.pop((program, device, is_portable), None)
    sizes, cubin = started.result() if started else _network_code(program, device, is_portable)
    operands, results = _slots(program)
    return C.NetworkKernel(operands, results, program.rows == "source", sizes, cubin, device)


def _slots(program: Program) -> tuple[list[C.ProgramSlot], list[C.ProgramSlot]]:
    return [C.ProgramSlot(*slot) for slot in program.operands], [C.ProgramSlot(*slot) for slot in program.slots]


def _layout(source: Source) -> C.ProgramLayout:
    program, tiling = source.program, source.tiling
    dtype = max(program.operands, key=lambda slot: (slot.width, slot.heads)).dtype
    moved = sum(
        slot.bytes for slot in (*program.operands, *program.slots) if slot.place not in (program.rows, "shared")
    )
    gathered = math.ceil(moved / (source.row_heads * program.width * dtype.itemsize))
    sizes = source.row_heads, program.width, max(gathered, 1), tiling.pack, tiling.lanes, source.state_bytes
    return C.ProgramLayout(*_slots(program), program.rows == "source", dtype, *sizes)
