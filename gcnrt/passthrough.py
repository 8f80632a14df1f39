"""Makes a module of gcnrt answer for the names of its namesake in PyG, which may be absent or fail to import."""

import functools
import importlib
import importlib.util
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import torch

try:
    from torch_geometric import EdgeIndex  # noqa: F401 (a PyG that is too old lacks it)

    HAS_PYG = True
except Exception as error:  # Importing PyG runs much code, and under a torch that it does not know, any may fail.
    HAS_PYG = False
    if isinstance(error, ModuleNotFoundError) and (error.name or "").partition(".")[0] == "torch_geometric":
        _TROUBLE, _REMEDY = "is not installed", "Install it with: pip install torch_geometric"
    else:
        _TROUBLE = f"fails to import under torch {torch.__version__} ({type(error).__name__}: {error})"
        _REMEDY = "Install versions of the two that agree; PyG 2.8 needs: pip install 'torch<2.16'"
        warnings.warn(f"gcnrt goes on without PyG, which {_TROUBLE}. {_REMEDY}", stacklevel=1)

_PREFIXES = ("gcnrt.nn.", "gcnrt.utils.")  # Below these, every module of PyG's has a namesake.
_forms: list[Callable[[Any], Any]] = []


def pass_as(form: Callable[[Any], Any]) -> None:
    """From now on, `form(value)` is given for each value of PyG's."""
    _forms.append(form)


def missing_pyg(what: str) -> ImportError:
    return ImportError(f"{what} needs PyG, which {_TROUBLE}; of PyG's layers, only GCNConv works without it. {_REMEDY}")


def require_pyg(what: str) -> None:
    if not HAS_PYG:
        raise missing_pyg(what)


def _namesake(module: str) -> str:
    return "torch_geometric" + module.removeprefix("gcnrt")


def _public_names(module: ModuleType) -> list[str]:
    return [name for name, value in vars(module).items() if name[0] != "_" and not isinstance(value, ModuleType)]


def pass_through(namespace: dict[str, Any]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for the module with these globals. If it has an `__all__`, PyG's names join it."""
    module = namespace["__name__"]
    theirs = importlib.import_module(_namesake(module)) if HAS_PYG else None
    names = [] if theirs is None else _public_names(theirs)
    if "__path__" in namespace:
        sys.modules[module].__class__ = _Package
    if "__all__" in namespace:
        namespace["__all__"] = sorted({*namespace["__all__"], *names})

    def get(name: str) -> Any:
        if theirs is None and not name.startswith("_"):
            raise missing_pyg(f"{module}.{name}")
        if name.startswith("__") or not hasattr(theirs, name):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return functools.reduce(lambda value, form: form(value), _forms, getattr(theirs, name))

    return get, lambda: sorted({*namespace, *names})


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        """Importing a module binds its name in its package, which would hide PyG's function of that name."""
        is_hiding = HAS_PYG and isinstance(value, ModuleType) and callable(getattr(self, name, None))
        if not is_hiding:
            super().__setattr__(name, value)


class _Finder(MetaPathFinder, Loader):
    """Imports such as `gcnrt.nn.aggr`, for which there is no file. It is asked last, so a file comes first."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        theirs = importlib.util.find_spec(_namesake(name)) if name.startswith(_PREFIXES) else None
        return theirs and ModuleSpec(name, self, is_package=theirs.submodule_search_locations is not None)

    def exec_module(self, module: ModuleType) -> None:
        namespace = vars(module)
        namespace["__all__"] = []
        namespace["__getattr__"], namespace["__dir__"] = pass_through(namespace)


if HAS_PYG:
    sys.meta_path.append(_Finder())
