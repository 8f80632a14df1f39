"""The time and the memory of a training step on a GPU."""

import statistics
import time
from collections.abc import Callable

import torch

_ROUND_US, _MOST_CALLS = 50_000, 50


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


def pool_bytes() -> int:
    """What CUDA graphs keep to themselves, whether or not a tensor is using it."""
    return sum(each["total_size"] for each in torch.cuda.memory_snapshot() if any(each["segment_pool_id"]))
