"""Times of any type as int64 values in the same order, which is what the kernels compare."""

from collections.abc import Iterable

import torch
from torch import Tensor

_LATEST = torch.iinfo(torch.int64).max


class Clock:
    """For a graph that has these times."""

    def __init__(self, times: Iterable[Tensor]) -> None:
        self._is_continuous = any(each.is_floating_point() and each.numel() for each in times)

    def ticks(self, name: str, times: Tensor) -> Tensor:
        """A time of the graph's is at most another time exactly if its ticks are at most the other's."""
        if times.is_complex():
            raise TypeError(f"{name} holds {times.dtype}, but times are integers or real numbers")
        if not times.is_floating_point() and not self._is_continuous:
            return times.long()
        real = times.detach().double() + 0.0  # Minus zero becomes zero.
        if not times.is_floating_point() and len(rounded := (real.long() != times).nonzero()):
            raise ValueError(
                f"{name}[{int(rounded[0])}] is {int(times[rounded[0]])}, which float64 would round, but other times of "
                "the graph are real numbers. Make them all integers"
            )
        if len(missing := real.isnan().nonzero()):
            raise ValueError(f"{name}[{int(missing[0])}] is NaN, which is no time")
        if not self._is_continuous:
            return real.floor().clamp(min=-(2.0**63)).long().masked_fill(real >= 2.0**63, _LATEST)
        bits = real.view(torch.int64)
        return bits.where(bits >= 0, bits ^ _LATEST)
