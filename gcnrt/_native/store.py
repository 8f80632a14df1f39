"""Where sources and built libraries are kept, and which library serves this process."""

import hashlib
import os
import re
import stat
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .builder import build
from .cuda import choose_cuda
from .errors import BuildError
from .recipe import LIBRARY_NAME
from .settings import Settings
from .stamp import Stamp, digest, python_abi
from .toolchain import Torch

# Folders that setup.py adds to this package in a wheel.
SHIPPED_SOURCES = "csrc"
PREBUILT = "prebuilt"


@dataclass(frozen=True)
class Store:
    """The builds of one copy of gcnrt, whose `_native` package is the folder `package`."""

    package: Path = Path(__file__).resolve().parent

    @property
    def is_checkout(self) -> bool:
        return not (self.package / SHIPPED_SOURCES).is_dir()

    @property
    def sources(self) -> Path:
        return self.package.parent.parent / "csrc" if self.is_checkout else self.package / SHIPPED_SOURCES

    def library(self, torch: Torch, settings: Settings, *, verbose: bool = False) -> Path:
        """The path of a library built from these sources for this torch, compiling one if there is none."""
        version = digest(self.sources)
        # A checkout's key leaves out the sources, so that an edit recompiles only what it touches.
        key = _key(torch, f"checkout{_path_digest(self.sources)}" if self.is_checkout else version)
        built = self._finished_builds(key, torch, version, settings)

        # A build with GPU kernels serves even where no compiler is left, as on a cluster's compute nodes.
        for library, stamp in built.items():
            if stamp.cuda and stamp.archs == settings.archs and settings.cuda is not False:
                return library
        cuda = choose_cuda(torch, settings)
        for library, stamp in built.items():
            if stamp.cuda is None and cuda.toolkit is None:
                return library

        variant = f"cuda{cuda.toolkit.version}-sm{'_'.join(settings.archs)}" if cuda.toolkit else "cpu"
        return build(self.sources, self._writable_root() / key / variant, torch, cuda, settings, verbose=verbose)

    def _finished_builds(self, key: str, torch: Torch, version: str, settings: Settings) -> dict[Path, Stamp]:
        libraries = [self.package / PREBUILT / LIBRARY_NAME]
        for root in self._roots():
            if os.access(root / key, os.R_OK | os.X_OK):
                libraries += sorted((root / key).glob(f"*/{LIBRARY_NAME}"))
        return {
            library: stamp
            for library in libraries
            if (stamp := Stamp.read(library)) and library.is_file()
            if stamp.loads_under(torch) and stamp.sources == version and (stamp.werror or not settings.werror)
        }

    def _roots(self) -> list[Path]:
        """The folders that may hold builds, the preferred one first."""
        if chosen := os.environ.get("GCNRT_CACHE_DIR"):
            return [Path(chosen).expanduser().resolve()]
        roots = [self.sources.parent / "build" / "native"] if self.is_checkout else []
        cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
        if cache.is_absolute():  # It is not for a user who has no home.
            roots.append(cache / "gcnrt")
        if not any(map(_can_write, roots)) and (private := _private_temporary_folder()):
            roots.append(private)
        return roots

    def _writable_root(self) -> Path:
        roots = self._roots()
        for root in roots:
            if _can_write(root):
                return root
        tried = " or ".join(map(str, roots)) or "a cache"
        raise BuildError(f"gcnrt must compile, but cannot write to {tried}. Set GCNRT_CACHE_DIR to a writable folder.")


def _key(torch: Torch, sources: str) -> str:
    return re.sub(r"[^\w.-]", "_", f"torch{torch.version}-{python_abi()}-{sources}")


def _path_digest(path: Path) -> str:
    return hashlib.sha256(bytes(path)).hexdigest()[:8]


def _can_write(folder: Path) -> bool:
    """Whether a folder is writable or could be created."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def _private_temporary_folder() -> Path | None:
    """A folder for users whose home is read-only. Code is loaded from it, so nobody else may write to it."""
    try:
        folder = Path(tempfile.gettempdir()) / f"gcnrt-{os.getuid()}"
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return None
    is_private = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o022
    return folder if is_private else None
