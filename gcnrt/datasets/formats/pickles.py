"""Reading pickled lists and matrices without running anything.

A pickle can call only what it can name. Here the names of NumPy's and SciPy's classes lead to records that keep
their arguments, because even NumPy's constructor will take bytes for pointers. Arrays are then built from those.
"""

import pickle
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import DatasetError, show


class _Record:
    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Dtype(_Record):
    def build(self) -> np.dtype:
        dtype = np.dtype(str(self.arguments[0]))
        if dtype.kind not in "biuf":
            raise TypeError(f"it holds {dtype}, not numbers")
        return dtype.newbyteorder(self.state[1])


class _Array(_Record):
    def build(self) -> np.ndarray:
        _, shape, dtype, is_fortran, data = self.state
        return np.frombuffer(_bytes(data), dtype.build()).reshape(shape, order="F" if is_fortran else "C")


class _BufferedArray(_Record):
    """An array in protocol 5."""

    def build(self) -> np.ndarray:
        data, dtype, shape, order = self.arguments
        return np.frombuffer(data, dtype.build()).reshape(shape, order=order)


class _Csr(_Record):
    def build(self) -> Any:
        from scipy.sparse import csr_array

        parts = tuple(self.state[name].build().copy() for name in ("data", "indices", "indptr"))
        return csr_array(parts, shape=self.state["_shape"])


def _bytes(data: str | bytes, encoding: str = "latin1") -> bytes:
    """Python 2's bytes arrive as Latin-1 text, and Python 3 writes them so in protocol 2."""
    return data.encode("latin1") if isinstance(data, str) else data


# By top-level package, as the modules within have moved between versions.
_ALLOWED: dict[str, Any] = {
    "numpy.ndarray": _Record,
    "numpy.dtype": _Dtype,
    "numpy._reconstruct": _Array,
    "numpy._frombuffer": _BufferedArray,
    "scipy.csr_matrix": _Csr,
    "scipy.csr_array": _Csr,
    "collections.defaultdict": defaultdict,
    "__builtin__.list": list,
    "builtins.list": list,
    "_codecs.encode": _bytes,
}


def read_pickle(path: Path) -> Any:
    """Plain containers as they are. An array or CSR matrix comes as a record, whose ``build()`` makes it."""

    class DataOnly(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if (found := _ALLOWED.get(f"{module.partition('.')[0]}.{name}")) is None:
                asked = show(f"{module}.{name}")
                raise DatasetError(f"{path} asks to run {asked}, which was refused: it may hold only arrays and lists.")
            return found

    with path.open("rb") as file:
        return DataOnly(file, encoding="latin1").load()
