"""The record beside a built library that says what it was built from and for."""

import hashlib
import json
import sysconfig
from dataclasses import asdict, dataclass
from pathlib import Path

from . import recipe
from .files import write_whole
from .toolchain import Torch

FORMAT = 1


@dataclass(frozen=True)
class Stamp:
    """A library loads only under the torch and Python of its stamp."""

    torch: str
    python: str  # The ABI, such as "cpython-312-x86_64-linux-gnu".
    sources: str  # A digest of the sources and the compiler flags.
    cuda: str | None = None  # nvcc's version; None in a build for the CPU alone.
    archs: tuple[str, ...] = ()
    werror: bool = False

    @classmethod
    def read(cls, library: Path) -> "Stamp | None":
        """The stamp beside a library, or None if there is none that this version can read."""
        try:
            fields = json.loads(stamp_path(library).read_text())
            if fields.pop("format") != FORMAT:
                return None
            return cls(**{**fields, "archs": tuple(fields["archs"])})
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None

    def write(self, library: Path) -> None:
        write_whole(stamp_path(library), json.dumps({"format": FORMAT, **asdict(self)}, indent=2).encode() + b"\n")

    def loads_under(self, torch: Torch) -> bool:
        return (self.torch, self.python) == (torch.version, python_abi())


def stamp_path(library: Path) -> Path:
    return library.with_suffix(".stamp.json")


def python_abi() -> str:
    return str(sysconfig.get_config_var("SOABI"))


def digest(sources: Path) -> str:
    """Changes with the name or content of any source, and with the recipe that compiles them."""
    total = hashlib.sha256(Path(recipe.__file__).read_bytes())
    for file in recipe.source_files(sources):
        total.update(bytes(file.relative_to(sources)) + b"\0" + hashlib.sha256(file.read_bytes()).digest())
    return total.hexdigest()[:16]
