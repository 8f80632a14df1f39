"""Shares out a window of time among spans that nest or overlap, so that no moment is counted twice."""

from collections import defaultdict
from collections.abc import Iterable

from gcnrt.profiling.trace import Span


def own_times(window: Span, spans: Iterable[Span]) -> dict[Span, float]:
    """The time for which each span is the latest to have begun. The window gets the time when none is open."""
    times: dict[Span, float] = defaultdict(float)
    stack, now = [window], window.start

    def advance(until: float) -> None:
        nonlocal now
        while now < until:
            while stack[-1].end <= now:
                stack.pop()
            stop = min(stack[-1].end, until)
            times[stack[-1]] += stop - now
            now = stop

    for span in spans:
        advance(min(span.start, window.end))
        stack.append(span)
    advance(window.end)
    return times


def busy_times(window: Span, spans: Iterable[Span]) -> dict[Span, float]:
    """The time by which each kernel lengthens the GPU's work. The window gets the gaps between them.

    An overlap goes to the kernel that began first, since one that is launched early only waits for it.
    """
    times: dict[Span, float] = {}
    gaps, now = 0.0, window.start
    for span in spans:
        start, end = (min(max(time, now), window.end) for time in (span.start, span.end))
        gaps += start - now
        times[span], now = end - start, end
    return times | {window: gaps + window.end - now}
