"""cuSPARSE at its best, as a baseline. cusparse_ref.cu is compiled on first use by the nvcc on PATH."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import torch
from timing import device_us
from torch import Tensor


@functools.cache
def _library() -> ctypes.CDLL:
    source = Path(__file__).with_suffix(".cu")
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "cusparse_ref.so")
        subprocess.run(["nvcc", "-O2", "-shared", "-Xcompiler", "-fPIC", source, "-lcusparse", "-o", built], check=True)
        library = ctypes.CDLL(str(built))
    library.ref_prepare.restype = ctypes.c_void_p
    return library


def fastest(indptr: Tensor, indices: Tensor, values: Tensor, x: Tensor) -> tuple[float, Tensor]:
    """(the microseconds of its fastest CSR algorithm, the product)"""
    library, y, times = _library(), torch.empty_like(x), []
    sizes = [ctypes.c_long(size) for size in (x.shape[0], indices.numel(), x.shape[1])]
    pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (indptr, indices, values, x, y)]
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    for algorithm in 1, 3, 2:
        if call := ctypes.c_void_p(library.ref_prepare(*sizes, *pointers, algorithm)):
            if library.ref_run(call, stream) == 0:
                times.append(device_us(functools.partial(library.ref_run, call, stream), rounds=3))
            library.ref_free(call)
    return min(times), y
