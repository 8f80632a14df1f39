"""Finds a CUDA compiler that suits the user's torch and driver."""

import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .errors import BuildError
from .gpus import driver_version
from .settings import OLDEST_ARCH, Settings
from .toolchain import Torch, find_cxx, version_numbers

OLDEST_CUDA = "12.4"  # The first whose nvcc has __maxnreg__.
SYSTEM_TOOLKIT = Path("/usr/local/cuda")
_TRIAL = """\
#include <cub/warp/warp_reduce.cuh>
__global__ void sum(float* values) {
  __shared__ cub::WarpReduce<float>::TempStorage storage;
  values[0] = cub::WarpReduce<float>(storage).Sum(values[threadIdx.x]);
}
void launch(float* values) { sum<<<1, 32>>>(values); }
"""


@dataclass(frozen=True)
class Toolkit:
    """A CUDA compiler and the files that go with it."""

    nvcc: Path
    version: str
    cudart: Path  # The static library.
    includes: tuple[Path, ...]
    archs: tuple[str, ...] = ()  # Those that it can compile for.

    @property
    def major(self) -> int:
        return version_numbers(self.version)[0]

    def command(self, cxx: list[str]) -> list[str]:
        """What every compilation starts with. `cxx` may have a launcher and flags, which nvcc cannot take."""
        host_compiler = [word for word in cxx if not word.startswith("-")][-1]
        return [str(self.nvcc), "-x", "cu", "-O3", "-ccbin", host_compiler]


@dataclass(frozen=True)
class CudaChoice:
    """The toolkit to build with, if any, and what the user should know of that choice."""

    toolkit: Toolkit | None
    note: str | None = None


class _Unusable(Exception):
    """Why one nvcc was passed over."""


def choose_cuda(torch: Torch, settings: Settings) -> CudaChoice:
    """The first nvcc that works, by preference of torch's major version. Any serves, since the runtime is linked in."""
    if settings.cuda is False:
        return CudaChoice(None, "GCNRT_CUDA=0 leaves the GPU kernels out.")
    found, refusals = [], []
    for nvcc in _compilers():
        try:
            found.append(_inspect(nvcc))
        except _Unusable as refusal:
            refusals.append(f"{nvcc} {refusal}")
    wanted = version_numbers(torch.cuda)[0] if torch.cuda else None
    failures = []
    for toolkit in sorted(found, key=lambda each: wanted not in (None, each.major)):
        if failure := _trial(toolkit):
            failures.append(f"{toolkit.nvcc} {failure}")
            continue
        notes = [f"{each}, so {toolkit.nvcc} is used." for each in failures]
        if wanted not in (None, toolkit.major):
            notes.append(
                f"nvcc is CUDA {toolkit.version} and torch has CUDA {torch.cuda}, so the GPU's driver must support "
                f"both. To match them, set CUDA_HOME to a CUDA {wanted} toolkit."
            )
        return CudaChoice(toolkit, " ".join(notes) or None)
    cause = "; ".join(refusals + failures) or "no CUDA compiler (nvcc) was found"
    remedy = _remedy(wanted)
    if settings.cuda:
        raise BuildError(f"GCNRT_CUDA=1 asks for the GPU kernels, but {cause}. {remedy}")
    return CudaChoice(None, f"The GPU kernels are left out: {cause}. {remedy}")


def driver_runs(version: str) -> bool:
    """Whether code from this CUDA version runs here. Without a driver, it is for some other machine."""
    driver = driver_version()
    return driver is None or version_numbers(driver)[0] >= version_numbers(version)[0]


def _remedy(torch_major: int | None) -> str:
    if torch_major == 12:  # PyPI's packages hold nvcc only from CUDA 13 on.
        return f"Install a CUDA {torch_major} toolkit and set CUDA_HOME to it."
    return "Run: pip install 'cuda-toolkit[nvcc,cccl,crt,nvvm]', or set CUDA_HOME to a CUDA toolkit."


def _pip_folders(pattern: str) -> list[Path]:
    return [folder for entry in sys.path if entry for folder in sorted(Path(entry).glob(f"nvidia/{pattern}"))]


def _compilers() -> list[Path]:
    """Every nvcc in reach, the most deliberately chosen first."""
    homes = [Path(home) for name in ("CUDA_HOME", "CUDA_PATH") if (home := os.environ.get(name))]
    found = [home / "bin" / "nvcc" for home in (*homes, *_pip_folders("cu[0-9]*"))]
    if on_path := shutil.which("nvcc"):
        found.append(Path(on_path))
    found.append(SYSTEM_TOOLKIT / "bin" / "nvcc")
    return list(dict.fromkeys(nvcc.resolve() for nvcc in found if os.access(nvcc, os.X_OK)))


def _holder(name: str, folders: Iterable[Path]) -> Path:
    for folder in folders:
        if (folder / name).is_file():
            return folder
    raise _Unusable(f"comes without {name}")


def _inspect(nvcc: Path) -> Toolkit:
    try:
        banner = subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout
    except OSError as error:
        raise _Unusable(f"does not run ({error.strerror})") from error
    release = re.search(r"release ((\d+)\.\d+)", banner)
    if release is None:
        raise _Unusable("does not report its version")
    version, major = release[1], int(release[2])
    if version_numbers(version) < version_numbers(OLDEST_CUDA):
        raise _Unusable(f"is CUDA {version}, and gcnrt needs {OLDEST_CUDA} or later")
    if not driver_runs(version):
        raise _Unusable(f"is CUDA {version}, and this machine's driver runs {driver_version()} at most")

    # NVIDIA's installer, conda, Debian and PyPI each lay the files out in one of these ways.
    root = nvcc.parent.parent
    libraries = [root / "lib64", root / "lib", *root.glob("targets/*/lib"), *root.glob("lib/*-linux-gnu")]
    headers = [root / "include", *root.glob("targets/*/include")]
    beside_torch = [*_pip_folders(f"cu{major}/include"), *_pip_folders("cusparse/include")]
    cudart = _holder("libcudart_static.a", libraries) / "libcudart_static.a"
    includes = dict.fromkeys([_holder("cuda_runtime.h", headers), _holder("cusparse.h", headers + beside_torch)])
    includes.pop(Path("/usr/include"), None)  # Naming it again would break the C++ library's #include_next.
    codes = subprocess.run([nvcc, "--list-gpu-code"], capture_output=True, text=True).stdout
    return Toolkit(nvcc, version, cudart, tuple(includes), tuple(re.findall(r"\bsm_(\d+)\b", codes)))


@functools.cache
def _trial(toolkit: Toolkit) -> str | None:
    """Why it cannot compile a small kernel, or None. PyPI's parts of a toolkit may be of versions that do not agree."""
    try:
        command = [*toolkit.command(find_cxx()), "-std=c++20", f"-arch=sm_{OLDEST_ARCH}"]
    except BuildError as error:
        return f"has no host compiler ({error})"
    command += [word for folder in toolkit.includes for word in ("-isystem", str(folder))]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trial.cu").write_text(_TRIAL)
        result = subprocess.run([*command, "-c", "trial.cu"], cwd=folder, capture_output=True, errors="replace")
    if result.returncode == 0:
        return None
    lines = (result.stderr + result.stdout).splitlines()
    first = next((line for line in lines if "error" in line or "fatal" in line), "".join(lines[:1]))
    return f"cannot compile a small kernel ({first.strip()})"
