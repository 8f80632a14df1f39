"""Binds PyG's names to what `gcnrt.nn`, `gcnrt.loader`, `gcnrt.sampler` and `gcnrt.utils` give for them."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from torch.nn import Module

from gcnrt.nn.pyg import MessagePassing

_PACKAGES = ("nn", "nn.conv", "nn.models", "nn.pool", "loader", "sampler", "utils")


class Replacement(NamedTuple):
    name: str
    theirs: Any
    ours: Any


def replacements() -> set[Replacement]:
    """MessagePassing stays PyG's, whose code knows it by identity."""
    found = set()
    for package in _PACKAGES:
        theirs, ours = (importlib.import_module(f"{top}.{package}") for top in ("torch_geometric", "gcnrt"))
        for name, value in list(vars(theirs).items()):
            if name in ours.__all__ and getattr(ours, name) is not value and value is not MessagePassing:
                found.add(Replacement(name, value, getattr(ours, name)))
    return found


@contextmanager
def rebound(replacements: set[Replacement]) -> Iterator[None]:
    """In every module but gcnrt's that has PyG's value under PyG's name."""
    with ExitStack() as stack:
        for home, namespace in _namespaces():
            for name, theirs, ours in replacements:
                if namespace.get(name) is theirs and not _is_pickled_from(home, theirs):
                    stack.callback(namespace.__setitem__, name, theirs)
                    namespace[name] = ours
        for theirs, ours in {each[1:] for each in replacements}:
            if isinstance(ours, FunctionType):  # A pickle then names PyG's function, as that of a Sequential must.
                stack.callback(setattr, ours, "__module__", ours.__module__)
                ours.__module__ = theirs.__module__
        yield


def _namespaces() -> Iterator[tuple[str, dict[str, Any]]]:
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), ModuleType) and name.partition(".")[0] != "gcnrt":
            yield name, object.__getattribute__(module, "__dict__")  # `vars` would load a lazy module.


def _is_pickled_from(home: str, value: Any) -> bool:
    """A class of layers or models stays in the module that defines it, which is where checkpoints look for it."""
    return isinstance(value, type) and issubclass(value, Module) and value.__module__ == home
