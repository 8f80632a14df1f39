"""Where the time goes: a profiler, and a report of what it finds. See ``docs/profiling.md``.

`session` records a Chrome trace, `summary` turns a trace into numbers, `study` measures a graph's kernels, and
`documents` writes them all out.
"""

from gcnrt.profiling.ranges import nvtx
from gcnrt.profiling.session import Profile, profile

__all__ = ["Profile", "nvtx", "profile"]
