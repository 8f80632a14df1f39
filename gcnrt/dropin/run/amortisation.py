"""When compiling a model pays. It is given times, and reads no clock."""

import statistics
from collections import deque

# What compiling takes with an empty cache, on one core. benchmarks/run.py prints it, as the longest step.
BASE_SECONDS, SECONDS_A_MODULE, MOST_SECONDS = 15.0, 0.4, 60.0
STEPS_COMPARED = 20
FEWEST_STEPS = 5
LONGEST_STEP = 10  # In usual steps. The rest of a longer one is taken for a pause.
MOST_TRACING_STEPS = 5  # Sizes that change explain two or three.
MOST_SLOWING = 1.1


def compiling_seconds(modules: int) -> float:
    return min(BASE_SECONDS + SECONDS_A_MODULE * modules, MOST_SECONDS)


class Amortisation:
    """Of compiling one model for training, or for inference.

    Attributes:
        cost: the seconds that compiling is expected to take.
        seconds: those that its steps have taken uncompiled.
        regret: why it is no longer compiled.
    """

    def __init__(self, cost: float) -> None:
        self.cost, self.seconds, self.steps = cost, 0.0, 0
        self.regret: str | None = None
        self._plain, self._compiled = deque[float](maxlen=STEPS_COMPARED), list[float]()
        self._tracing_steps = 0

    def pays(self) -> bool:
        return self.seconds >= self.cost and self.steps >= FEWEST_STEPS and self.regret is None

    def note_plain(self, seconds: float) -> None:
        if self._plain:  # The first step builds graphs and traces layers.
            self.seconds += min(seconds, LONGEST_STEP * statistics.median_low(self._plain))
        self._plain.append(seconds)
        self.steps += 1

    def note_compiled(self, seconds: float, has_traced: bool) -> None:
        if has_traced:
            self._tracing_steps += 1
            if self._tracing_steps >= MOST_TRACING_STEPS:
                self.regret = "it had to be compiled again and again"
        elif len(self._compiled) < STEPS_COMPARED:
            self._compiled.append(seconds)
            if len(self._compiled) == STEPS_COMPARED and (self.speed_up() or 1) * MOST_SLOWING < 1:
                self.regret = "its compiled steps were slower"

    def speed_up(self) -> float | None:
        """By the lower quartiles, which other work on the machine disturbs least."""
        if min(len(self._plain), len(self._compiled)) < FEWEST_STEPS:
            return None
        return statistics.quantiles(self._plain)[0] / statistics.quantiles(self._compiled)[0]
