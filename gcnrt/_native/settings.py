"""What the user asks of a build, through environment variables."""

import os
import re
from dataclasses import dataclass

from .errors import BuildError

DEFAULT_ARCHS = ("80", "90")
OLDEST_ARCH = 80
MOST_JOBS = 16  # A compiler that reads torch's headers takes over 1 GB.


@dataclass(frozen=True)
class Settings:
    """The choices that shape a build."""

    cuda: bool | None = None  # None: whenever there is a CUDA compiler.
    archs: tuple[str, ...] = DEFAULT_ARCHS  # Ascending. The last is also kept as PTX, for later GPUs.
    werror: bool = False
    jobs: int = 1

    @classmethod
    def from_environment(cls) -> "Settings":
        return cls(cuda=_switch("GCNRT_CUDA"), archs=_archs(), werror=bool(_switch("GCNRT_WERROR")), jobs=_jobs())


def _switch(name: str) -> bool | None:
    value = os.environ.get(name, "").strip()
    if value not in ("", "0", "1"):
        raise BuildError(f"{name} is {value!r}, but it must be 0 or 1. Correct it or unset it.")
    return value == "1" if value else None


def _archs() -> tuple[str, ...]:
    value = os.environ.get("GCNRT_CUDA_ARCHS", "")
    archs = {word.removeprefix("sm_").replace(".", "") for word in re.findall(r"[^\s,;]+", value)}
    if not all(arch.isdecimal() and int(arch) >= OLDEST_ARCH for arch in archs):
        raise BuildError(
            f"GCNRT_CUDA_ARCHS is {value!r}, but it must list compute capabilities from {OLDEST_ARCH} up, "
            "such as 90 or 80,90. Correct it or unset it."
        )
    return tuple(sorted(archs, key=int)) or DEFAULT_ARCHS


def _jobs() -> int:
    value = os.environ.get("MAX_JOBS", "").strip()
    if not value:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
        return min(cores, MOST_JOBS)
    if not value.isdecimal() or int(value) < 1:
        raise BuildError(f"MAX_JOBS is {value!r}, but it must be a whole number from 1 up. Correct it or unset it.")
    return int(value)
