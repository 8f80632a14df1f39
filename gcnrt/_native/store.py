"""Where sources and built libraries are kept, and which library serves this process."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from .builder import build
from .cuda import choose_cuda
from .errors import BuildError
from .files import can_write, code_caches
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
        return build(self.sources, self.writable_root() / key / variant, torch, cuda, settings, verbose=verbose)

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
        return code_caches(self.sources.parent / "build" / "native") if self.is_checkout else code_caches()

    def writable_root(self) -> Path:
        roots = self._roots()
        for root in roots:
            if can_write(root):
                return root
        tried = " or ".join(map(str, roots)) or "a cache"
        raise BuildError(f"gcnrt must compile, but cannot write to {tried}. Set GCNRT_CACHE_DIR to a writable folder.")


def _key(torch: Torch, sources: str) -> str:
    return re.sub(r"[^\w.-]", "_", f"torch{torch.version}-{python_abi()}-{sources}")


def _path_digest(path: Path) -> str:
    return hashlib.sha256(bytes(path)).hexdigest()[:8]
