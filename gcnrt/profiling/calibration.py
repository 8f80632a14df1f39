"""Measures what recording an event costs, from how much the profiler slows some small modules and operators."""

import torch

from gcnrt._compat import ProfilerRange
from gcnrt.profiling import hardware, parts
from gcnrt.profiling.ranges import Marker

CALLS = 20


class Calibration:
    """Make it before the profiler starts, and call `slowing_us` while that runs."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._module, self._x = torch.nn.ReLU(), torch.zeros(8, device=device)
        self._plain_us = self._best_us()

    def slowing_us(self) -> float:
        """How much longer the sample takes now. It is left in the trace once more, where its events are counted."""
        with Marker().installed():
            slowed_us = self._best_us()
            with ProfilerRange(parts.CALIBRATION + self.device.type):
                self._sample()
        torch.get_device_module(self.device).synchronize(self.device)
        return slowed_us - self._plain_us

    def _best_us(self) -> float:
        return min(hardware.wall_us(self._sample, self.device) for _ in range(3))

    def _sample(self) -> None:
        for _ in range(CALLS):
            self._module(self._x).add(self._x).mul(self._x).sum()
