"""Where sources and built libraries are kept, and which library serves this process."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from .builder import build
from .cuda import CudaChoice, choose_cuda, driver_runs
from .errors import BuildError
from .files import can_write, code_caches
from .recipe import LIBRARY_NAME, Kernels
from .settings import Settings
from .stamp import Stamp, digest, python_abi
from .toolchain import Torch, version_numbers

# Folders that setup.py adds to this package in a wheel.
SHIPPED_SOURCES = "csrc"
PREBUILT = "prebuilt"


@dataclass(frozen=True)
class _Build:
    """A finished one. If its library does not load under this torch and Python, new bindings can use its kernels."""

    kernels: Kernels
    loads: bool

    def suits(self, torch: Torch) -> bool:
        """Kernels find cuSPARSE among torch's libraries only if both have the same major version of CUDA."""
        ours, theirs = self.kernels.cuda, torch.cuda
        return self.loads or not (ours and theirs) or version_numbers(ours)[0] == version_numbers(theirs)[0]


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
        key = self._key(torch, version)
        builds = self._finished_builds(key, torch, version, settings)
        with_cuda = [each for each in builds if each.kernels.cuda and settings.cuda is not False]

        # A build with GPU kernels serves even where no compiler is left, as on a cluster's compute nodes.
        fitting = [each for each in with_cuda if settings.is_served_by(each.kernels.archs) and each.suits(torch)]
        # Where there is no GPU, `make run` builds for the CPU alone, and the next command must not compile again.
        keeps_cpu_build = builds and self.is_checkout and not (settings.cuda or settings.gpus or settings.archs)
        cuda = CudaChoice(None) if fitting or keeps_cpu_build else choose_cuda(torch, settings)
        archs = settings.archs_for(cuda.toolkit.archs) if cuda.toolkit else ()
        if cuda.toolkit:
            fitting = [each for each in with_cuda if each.kernels.archs == archs and each.suits(torch)]
        elif not fitting:  # Nothing better can be compiled, and PTX may serve.
            fitting = [each for each in with_cuda if settings.archs in ((), each.kernels.archs)]
            fitting += [each for each in builds if each.kernels.cuda is None]

        if fitting and fitting[0].loads:
            return fitting[0].kernels.folder / LIBRARY_NAME
        if fitting:
            kernels = fitting[0].kernels
            folder = self.writable_root() / key / f"{_variant(kernels.cuda, kernels.archs)}-bindings"
            return build(self.sources, folder, torch, kernels, settings, verbose=verbose)
        folder = self.writable_root() / key / _variant(cuda.toolkit.version if cuda.toolkit else None, archs)
        return build(self.sources, folder, torch, cuda, settings, verbose=verbose)

    def has_library(self, torch: Torch, settings: Settings) -> bool:
        version = digest(self.sources)
        return any(each.loads for each in self._finished_builds(self._key(torch, version), torch, version, settings))

    def _key(self, torch: Torch, version: str) -> str:
        """A checkout's leaves out the sources, so that an edit recompiles only what it touches."""
        return _key(torch, f"checkout{_path_digest(self.sources)}" if self.is_checkout else version)

    def _finished_builds(self, key: str, torch: Torch, version: str, settings: Settings) -> list[_Build]:
        """Those that load come first. A checkout takes no others, since its next edit would compile everything."""
        libraries = [self.package / PREBUILT / LIBRARY_NAME]
        for root in self._roots():
            if os.access(root, os.R_OK | os.X_OK):
                libraries += sorted(root.glob(f"{key if self.is_checkout else f'*-{version}'}/*/{LIBRARY_NAME}"))
        builds = []
        for library in libraries:
            stamp = Stamp.read(library)
            if not (stamp and library.is_file() and stamp.sources == version and (stamp.werror or not settings.werror)):
                continue
            kernels, loads = Kernels(library.parent, stamp.cuda, stamp.archs), stamp.loads_under(torch)
            if loads or (all(map(Path.is_file, kernels.files)) and (not stamp.cuda or driver_runs(stamp.cuda))):
                builds.append(_Build(kernels, loads))
        return sorted(builds, key=lambda each: not each.loads)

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


def _variant(cuda: str | None, archs: tuple[str, ...]) -> str:
    return f"cuda{cuda}-sm{'_'.join(archs)}" if cuda else "cpu"


def _path_digest(path: Path) -> str:
    return hashlib.sha256(bytes(path)).hexdigest()[:8]
