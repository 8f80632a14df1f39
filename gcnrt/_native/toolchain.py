"""Finds what every build needs: torch, Python's headers, a C++ compiler and ninja."""

import importlib.util
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from .errors import BuildError

OLDEST_TORCH = (2, 11)
OLDEST_GCC = 11
_GET_A_COMPILER = f"Install g++ {OLDEST_GCC} or later (apt install g++, dnf install gcc-c++), or name it in CXX."


@dataclass(frozen=True)
class Torch:
    """An installed torch."""

    root: Path
    version: str
    cuda: str | None  # The CUDA version it was built with, such as "13.0".

    @property
    def is_supported(self) -> bool:
        return version_numbers(self.version) >= OLDEST_TORCH


def version_numbers(version: str) -> tuple[int, ...]:
    """The major and minor numbers of a version: (2, 11) for "2.11.0+cu130"."""
    return tuple(int(number) for number in re.findall(r"\d+", version)[:2])


def find_torch() -> Torch:
    """The torch that `import torch` gives, read from its files because importing it takes seconds."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise BuildError(f"torch is not installed for {sys.executable}. Install it with: pip install torch")
    root = Path(spec.origin).parent
    facts = runpy.run_path(str(root / "version.py"))
    torch = Torch(root, facts["__version__"], facts["cuda"])
    if not torch.is_supported:
        oldest = ".".join(map(str, OLDEST_TORCH))
        raise BuildError(f"torch is {torch.version}, but gcnrt needs {oldest} or later. Run: pip install -U torch")
    return torch


def find_python_headers() -> Path:
    folder = Path(sysconfig.get_path("include"))
    if not (folder / "Python.h").is_file():
        version = sysconfig.get_python_version()
        raise BuildError(f"Python.h is not in {folder}. Install Python's headers (apt install python{version}-dev).")
    return folder


def find_cxx() -> list[str]:
    """The command of the C++ compiler, with any launcher such as ccache before it."""
    if sys.platform != "linux":
        raise BuildError(f"gcnrt builds on Linux, and this is {sys.platform}. Use WSL or a Linux container.")
    command = shlex.split(os.environ.get("CXX", "")) or ["g++"]
    if not shutil.which(command[0]):
        raise BuildError(f"There is no C++ compiler: {command[0]} was not found. {_GET_A_COMPILER}")
    probe = subprocess.run([*command, "-dM", "-E", "-x", "c++", os.devnull], capture_output=True, text=True)
    name = shlex.join(command)
    gcc = re.search(r"#define __GNUC__ (\d+)", probe.stdout)
    if gcc is None:
        raise BuildError(f"{name} does not work as a C++ compiler. {_GET_A_COMPILER}\n{probe.stderr}".strip())
    if "__clang__" in probe.stdout:
        raise BuildError(f"{name} is Clang, whose OpenMP threads would compete with torch's. {_GET_A_COMPILER}")
    if int(gcc[1]) < OLDEST_GCC:
        raise BuildError(f"{name} is GCC {gcc[1]}, which lacks parts of C++20. {_GET_A_COMPILER}")
    return command


def find_ninja() -> str:
    """ninja from PyPI, which is not on PATH unless its environment is activated, or else the system's."""
    folders = [os.environ.get("PATH", "")]
    if importlib.util.find_spec("ninja"):
        folders.insert(0, importlib.import_module("ninja").BIN_DIR)
    ninja = shutil.which("ninja", path=os.pathsep.join(filter(None, folders)))
    if ninja is None:
        raise BuildError("ninja, which runs the build, was not found. Install it with: pip install ninja")
    return ninja
