"""What a device can do, and how long a call takes on it."""

import functools
import platform
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch

from gcnrt._compat import spin_gpu
from gcnrt.profiling.trace import Json

ROUNDS = 3
BURST_US = {"cuda": 1_500, "cpu": 10_000}  # Long enough for the clock, and short enough for hundreds of timings.
MOST_CALLS = 20  # In a burst.
HOLD_CYCLES_PER_US = 2_000  # No GPU's clock is much faster.
COPY_BYTES = 1 << 27  # Beyond the caches.


def describe(device: torch.device) -> Json:
    """The "device" section of a document."""
    if device.type == "cuda":
        gpu = torch.cuda.get_device_properties(device)
        # Two transfers a cycle; the clock is in kHz and the bus in bits.
        rated = 2 * getattr(gpu, "memory_clock_rate", 0) * getattr(gpu, "memory_bus_width", 0) / 8 / 1e6
        name = gpu.name
    else:
        rated, name = 0, f"{_cpu_name()}, threads: {torch.get_num_threads()}"
    return {
        "type": device.type,
        "name": name,
        "gb_per_s": rated or _copy_gb_per_s(device, torch.get_num_threads()),
        "bandwidth_basis": "rated" if rated else "measured by a copy",
    }


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())


@functools.cache
def _copy_gb_per_s(device: torch.device, threads: int) -> float:
    source, target = torch.zeros(2, COPY_BYTES // 4, dtype=torch.float32, device=device)
    return 2 * COPY_BYTES / device_us(lambda: target.copy_(source), device) / 1e3


def wall_us(call: Callable[[], object], device: torch.device, calls: int = 1) -> float:
    """The mean time of some calls in a row, host and device together."""
    wait_for = torch.get_device_module(device).synchronize
    wait_for(device)
    start = time.perf_counter()
    for _ in range(calls):
        call()
    wait_for(device)
    return (time.perf_counter() - start) * 1e6 / calls


def device_us(call: Callable[[], object], device: torch.device) -> float:
    """The median time of a call, back to back with warm caches. On a GPU the host's share is left out."""
    call()
    once_us = wall_us(call, device)
    calls = max(1, min(MOST_CALLS, int(BURST_US[device.type] / once_us)))
    if device.type == "cuda":
        return statistics.median(_burst_us(call, device, calls, once_us) for _ in range(ROUNDS))
    return statistics.median(wall_us(call, device, calls) for _ in range(ROUNDS))


def _burst_us(call: Callable[[], object], device: torch.device, calls: int, once_us: float) -> float:
    """The GPU is held until the host has queued the whole burst. If it gets there first, it is held longer."""
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    with torch.cuda.device(device):
        for patience in (1, 4, 16):
            spin_gpu(int(patience * (200 + calls * min(once_us, 100)) * HOLD_CYCLES_PER_US))
            start.record()
            for _ in range(calls):
                call()
            stop.record()
            was_held = not start.query()
            stop.synchronize()
            if was_held:
                break
    return start.elapsed_time(stop) * 1e3 / calls
