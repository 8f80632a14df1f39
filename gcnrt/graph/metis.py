"""METIS, from the optional pymetis package."""

import ctypes
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_OK, _OUT_OF_MEMORY = 1, -3  # What METIS returns.


def is_installed() -> bool:
    return importlib.util.find_spec("pymetis") is not None


def cut(
    offsets: np.ndarray,
    neighbours: np.ndarray,
    counts: np.ndarray,
    loads: np.ndarray,
    parts: int,
    by_halves: bool = False,
) -> np.ndarray:
    """Each node's part, with every column of the [N, constraints] `loads` balanced and few edges cut.

    The graph is symmetric CSR without loops, in which an entry stands for `counts` edges. pymetis's own function
    balances one load only, so this calls the C interface of the METIS that it ships.
    """
    try:
        import pymetis
    except ImportError as error:
        raise ImportError("Cutting this graph needs METIS: pip install 'gcnrt[partition]'.") from error
    library = ctypes.CDLL(pymetis._internal.__file__)
    method = library.METIS_PartGraphRecursive if by_halves else library.METIS_PartGraphKway
    index_type = pymetis.zero_copy_dtype()

    def pointer(values: Any) -> Any:
        return np.ascontiguousarray(values, index_type).ctypes.data_as(ctypes.c_void_p)  # It keeps the array alive.

    owner = np.zeros(len(loads), index_type)
    graph = map(pointer, ([len(loads)], [loads.shape[1]], offsets, neighbours, loads))
    with _output_to_stderr():
        # The nulls ask for equal parts within 3%, and for METIS's fixed seed.
        status = method(*graph, None, pointer(counts), pointer([parts]), None, None, None, pointer([0]), pointer(owner))
    if status != _OK:
        raise MemoryError("METIS ran out of memory") if status == _OUT_OF_MEMORY else RuntimeError("METIS failed")
    return owner


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """METIS prints its warnings on standard output, where they would spoil a command's JSON."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        ctypes.CDLL(None).fflush(None)
        os.dup2(saved, 1)
        os.close(saved)
