"""Compiles the product's template with NVRTC, which comes with torch's CUDA builds and needs no GPU."""

import ctypes
import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from gcnrt._native.store import Store

_HEADERS = ("common/portable.h", *(f"kernels/mx/{name}" for name in ("format.h", "codes.*", "variant.h", "kernel/*")))
# NVRTC has no standard library, and the headers need only these names of it.
_CSTDINT = """
typedef signed char int8_t; typedef unsigned char uint8_t; typedef unsigned short uint16_t;
typedef unsigned uint32_t; typedef long long int64_t; typedef unsigned long long uint64_t;
"""
# A product and a sum are fused only where the source says so, as on the CPU.
_OPTIONS = ("--std=c++20", "--fmad=false", "--device-as-default-execution-space", "-DGCNRT_WITH_CUDA=1")


def compile_cubin(source: str, capability: int) -> bytes:
    """Machine code for GPUs of one compute capability, such as 90. Other threads run meanwhile."""
    headers, program = _headers(), ctypes.c_void_p()
    texts = _strings(headers.values()), _strings(headers)
    _call("nvrtcCreateProgram", ctypes.byref(program), source.encode(), b"product.cu", len(headers), *texts)
    try:
        options = (*_OPTIONS, f"--gpu-architecture=sm_{capability}{'a' if capability == 90 else ''}")
        if _library().nvrtcCompileProgram(program, len(options), _strings(options)):
            log = _output(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            raise RuntimeError(f"NVRTC {_version()} could not compile gcnrt.mx's product for sm_{capability}:\n{log}")
        return _output(program, "CUBIN")
    finally:
        _call("nvrtcDestroyProgram", ctypes.byref(program))


@functools.cache
def fingerprint() -> str:
    """Changes with the compiler, its options and the template."""
    return hashlib.sha256(repr((_version(), _OPTIONS, _headers())).encode()).hexdigest()


@functools.cache
def _headers() -> dict[str, str]:
    root = Store().sources
    files = [file for pattern in _HEADERS for file in sorted(root.glob(pattern))]
    return {"cstdint": _CSTDINT} | {file.relative_to(root).as_posix(): file.read_text() for file in files}


@functools.cache
def _library() -> ctypes.CDLL:
    name = f"libnvrtc.so.{torch.version.cuda.split('.')[0]}" if torch.version.cuda else "libnvrtc.so"
    package = Path(torch.__file__).parent
    for path in (*sorted(package.parent.glob(f"nvidia/*/lib/{name}")), package / "lib" / name, Path(name)):
        try:
            library = ctypes.CDLL(str(path))
            # NVRTC opens these by name alone, which finds them only if they are loaded or on the system's path.
            for builtins in path.parent.glob("libnvrtc-builtins.so.*") if path.is_absolute() else ():
                ctypes.CDLL(str(builtins))
        except OSError:
            continue
        library.nvrtcGetErrorString.restype = ctypes.c_char_p
        return library
    raise RuntimeError(
        f"gcnrt.mx.matmul needs NVRTC on a GPU, but {name} is neither beside torch nor on the library path. "
        "Install a CUDA build of torch from PyPI, or add a CUDA toolkit's lib64 to LD_LIBRARY_PATH"
    )


def _version() -> str:
    major, minor = ctypes.c_int(), ctypes.c_int()
    _call("nvrtcVersion", ctypes.byref(major), ctypes.byref(minor))
    return f"{major.value}.{minor.value}"


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise RuntimeError(f"{name} failed: {_library().nvrtcGetErrorString(status).decode()}")


def _output(program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    _call(f"nvrtcGet{what}Size", program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    _call(f"nvrtcGet{what}", program, buffer)
    return buffer.raw


def _strings(texts: Iterable[str]) -> Any:
    encoded = [text.encode() for text in texts]
    return (ctypes.c_char_p * len(encoded))(*encoded)
