"""Builds and loads the C++/CUDA extension. `from gcnrt._native import C` gives it, compiling first if need be.

setup.py loads this folder on its own, where torch may be absent. So its modules import only the standard library at
their top, and each other by relative name.
"""

from typing import TYPE_CHECKING

from .errors import BuildError

if TYPE_CHECKING:
    from . import _C as C
else:

    def __getattr__(name):
        if name != "C":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .loader import load

        globals()["C"] = load()
        return globals()["C"]


__all__ = ["BuildError", "C"]
