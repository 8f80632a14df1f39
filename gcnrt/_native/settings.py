"""What the user asks of a build, through environment variables."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from .errors import BuildError
from .gpus import capabilities

DEFAULT_ARCHS = ("75", "80", "90")  # Where there is no GPU to build for.
OLDEST_ARCH, AMPERE = 75, 80  # The tensor cores are used from Ampere on.
MOST_JOBS = 16  # A compiler that reads torch's headers takes over 1 GB.


@dataclass(frozen=True)
class Settings:
    """The choices that shape a build."""

    cuda: bool | None = None  # None: whenever there is a CUDA compiler.
    archs: tuple[str, ...] = ()  # Ascending. The last is also kept as PTX, for later GPUs. Empty: see `archs_for`.
    werror: bool = False
    jobs: int = 1
    gpus: tuple[str, ...] = ()  # The first architecture of each generation that the build is for, ascending.

    @classmethod
    def from_environment(cls) -> "Settings":
        cuda, archs = _switch("GCNRT_CUDA"), _archs()
        here = () if archs or cuda is False else capabilities()
        gpus = _ascending({str(_first_of_generation(each)) for each in here if each >= OLDEST_ARCH})
        return cls(cuda, archs, bool(_switch("GCNRT_WERROR")), _jobs(), gpus)

    def portable(self) -> "Settings":
        """For a build that will be taken to other machines."""
        return replace(self, gpus=_ascending({*self.gpus, *DEFAULT_ARCHS}))

    def archs_for(self, known: Collection[str]) -> tuple[str, ...]:
        """With a compiler that knows these. For a GPU that is too new for it, the newest generation's PTX serves."""
        if self.archs or not self.gpus:
            return self.archs or DEFAULT_ARCHS
        firsts = [each for each in map(int, {*known, *DEFAULT_ARCHS}) if each == _first_of_generation(each)]
        return _ascending({str(max(each for each in firsts if each <= int(gpu))) for gpu in self.gpus})

    def is_served_by(self, archs: tuple[str, ...]) -> bool:
        """Whether a build for these is all that was asked for."""
        return archs == self.archs if self.archs else set(self.gpus) <= set(archs)


def _first_of_generation(arch: int) -> int:
    return max(arch // 10 * 10, OLDEST_ARCH)


def _ascending(archs: Collection[str]) -> tuple[str, ...]:
    return tuple(sorted(archs, key=int))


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
    return _ascending(archs)


def _jobs() -> int:
    value = os.environ.get("MAX_JOBS", "").strip()
    if not value:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
        return min(cores, MOST_JOBS)
    if not value.isdecimal() or int(value) < 1:
        raise BuildError(f"MAX_JOBS is {value!r}, but it must be a whole number from 1 up. Correct it or unset it.")
    return int(value)
