"""Time and memory on a GPU."""

import functools
import statistics
import time
from collections.abc import Callable

import torch

_ROUND_US, _MOST_CALLS = 50_000, 50
_BURST_US, _MOST_CALLS_IN_A_BURST = 4000, 20
_HOLDS_IN_CYCLES = 4_000_000, 16_000_000, 64_000_000


def _burst_us(call: Callable[[], object], count: int) -> float:
    """The GPU is held while the host queues the calls. If it gets to them first, it is held longer."""
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    for cycles in _HOLDS_IN_CYCLES:
        torch.cuda._sleep(cycles)
        start.record()
        for _ in range(count):
            call()
        stop.record()
        was_queued_in_time = not start.query()
        stop.synchronize()
        if was_queued_in_time:
            break
    return start.elapsed_time(stop) * 1e3 / count


def device_us(call: Callable[[], object], rounds: int = 5) -> float:
    """The median over some bursts of calls, with warm caches and without the host's time."""
    call()
    count = max(1, min(_MOST_CALLS_IN_A_BURST, int(_BURST_US / _burst_us(call, 1))))
    return statistics.median(_burst_us(call, count) for _ in range(rounds))


@functools.cache
def copy_bytes_per_us() -> float:
    """The memory's bandwidth, counting the bytes read and those written."""
    source = torch.rand(1 << 28, device="cuda")
    target = torch.empty_like(source)
    return 2 * source.nbytes / device_us(lambda: target.copy_(source))


def wall_us(call: Callable[[], object], rounds: int = 5) -> float:
    """The median over some rounds, with the host's time."""

    def once(count: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(count):
            call()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e6 / count

    once(3)
    count = max(1, min(_MOST_CALLS, int(_ROUND_US / once(1))))
    return statistics.median(once(count) for _ in range(rounds))


def held_bytes() -> int:
    """What is allocated now, from which a peak is then counted. cuBLAS's workspaces are taken first."""
    weight = torch.ones(64, 64, device="cuda", requires_grad=True)
    torch.nn.functional.linear(weight, weight, weight[0]).sum().backward()
    del weight
    torch.cuda.reset_peak_memory_stats()
    return torch.cuda.memory_allocated()


def peak_bytes(call: Callable[[], object]) -> int:
    torch.cuda.reset_peak_memory_stats()
    call()
    return torch.cuda.max_memory_allocated()


def pool_bytes() -> int:
    """What CUDA graphs keep to themselves, whether or not a tensor is using it."""
    return sum(each["total_size"] for each in torch.cuda.memory_snapshot() if any(each["segment_pool_id"]))
