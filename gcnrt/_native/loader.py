"""Loads the library into this process."""

import importlib.machinery
import importlib.util
import os
import sys
import threading
from pathlib import Path
from types import ModuleType

from .errors import BuildError
from .settings import Settings
from .stamp import Stamp, python_abi
from .store import Store
from .toolchain import Torch, find_torch

MODULE_NAME = f"{__package__}._C"

_loading = threading.Lock()
if hasattr(os, "register_at_fork"):  # Windows must get as far as being told that it is not supported.
    os.register_at_fork(after_in_child=_loading._at_fork_reinit)  # type: ignore[attr-defined]


def load() -> ModuleType:
    """The extension module. It is loaded once, since torch refuses a second registration of its operators."""
    with _loading:
        if MODULE_NAME not in sys.modules:
            sys.modules[MODULE_NAME] = _import(find_library())
        return sys.modules[MODULE_NAME]


def is_built() -> bool:
    return bool(os.environ.get("GCNRT_LIBRARY")) or Store().has_library(find_torch(), Settings.from_environment())


def find_library() -> Path:
    """The file that GCNRT_LIBRARY names, or else a build of this copy of gcnrt, compiled if need be."""
    torch = find_torch()
    if chosen := os.environ.get("GCNRT_LIBRARY"):
        return _checked(Path(chosen).expanduser().absolute(), torch)
    return Store().library(torch, Settings.from_environment())


def _checked(library: Path, torch: Torch) -> Path:
    if not library.is_file():
        raise BuildError(f"GCNRT_LIBRARY names {library}, which is not a file. Correct it, or unset it to compile.")
    stamp = Stamp.read(library)
    if stamp and not stamp.loads_under(torch):
        raise BuildError(
            f"{library} was built for torch {stamp.torch} on {stamp.python}, but this is torch {torch.version} on "
            f"{python_abi()}. Unset GCNRT_LIBRARY to compile for this one, or install the versions it was built for."
        )
    return library


def _import(library: Path) -> ModuleType:
    import torch  # First, because the library has no run path and relies on finding torch's libraries loaded.

    loader = importlib.machinery.ExtensionFileLoader(MODULE_NAME, str(library))
    spec = importlib.util.spec_from_file_location(MODULE_NAME, library, loader=loader)
    assert spec is not None
    try:
        module = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
    except ImportError as error:
        remedy = "Unset GCNRT_LIBRARY" if os.environ.get("GCNRT_LIBRARY") else f"Delete {library.parent}"
        raise BuildError(
            f"{library} does not load under torch {torch.__version__}: it is damaged, or was built for another torch "
            f"or system. {remedy} to compile afresh. The loader said: {error}"
        ) from error
    return module
