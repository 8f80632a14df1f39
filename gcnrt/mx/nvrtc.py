"""Compiles generated kernels with NVRTC, which comes with torch's CUDA builds and needs no GPU."""

import functools
import hashlib
from typing import Any

import torch

from gcnrt._native.store import Store
from gcnrt.devices import hardware_capability, running_capability
from gcnrt.mx import cache

_HEADERS = (
    *(f"common/{name}" for name in ("portable.h", "ptx.cuh", "wgmma.cuh", "nvrtc.cuh", "scalar.h", "pack.cuh")),
    *(f"kernels/mx/{name}" for name in ("format.h", "codes.*", "variant.h", "kernel/*")),
    *(f"kernels/edge_pass/{name}" for name in ("edge_pass.h", "lane.cuh", "rows.cuh", "running_softmax.h")),
    *("kernels/edge_program/pass.h", "kernels/edge_program/kernel.cuh", "kernels/sag/groups.h"),
    *("kernels/edge_network/job.h", "kernels/edge_network/*.cuh"),
)
# common/nvrtc.cuh stands in for these.
_HOST_HEADERS = (
    b"cfloat",
    b"cmath",
    b"cstring",
    b"optional",
    b"type_traits",
    b"common/context.h",
    b"common/launch.cuh",
)
# NVRTC has no standard library, and the headers need only these names of it.
_CSTDINT = b"""
typedef signed char int8_t; typedef unsigned char uint8_t; typedef unsigned short uint16_t;
typedef unsigned uint32_t; typedef long long int64_t; typedef unsigned long long uint64_t;
"""
# A product and a sum are fused only where the source says so, as on the CPU.
_OPTIONS = (b"--std=c++20", b"--fmad=false", b"--device-as-default-execution-space", b"-DGCNRT_WITH_CUDA=1")


def code_for(source: str, gpu: torch.device) -> bytes:
    """What the driver loads there: machine code, or PTX if the GPU runs an earlier generation's kernels."""
    capability = running_capability(gpu)
    return cached_code(source, capability, as_ptx=capability != hardware_capability(gpu))


def cached_code(source: str, capability: int, as_ptx: bool = False) -> bytes:
    """From the cache, or else compiled and put there."""
    key = repr((source, capability, as_ptx, fingerprint()))
    code = cache.read("kernel", key)
    if code is None:
        code = compile_code(source, capability, as_ptx)
        cache.write("kernel", key, code)
    return code


@functools.cache
def is_available() -> bool:
    try:
        _nvrtc()
    except RuntimeError:
        return False
    return True


def compile_code(source: str, capability: int, as_ptx: bool = False) -> bytes:
    """For GPUs of one compute capability, such as 90. Other threads run meanwhile."""
    nvrtc, headers = _nvrtc(), _headers()
    (program,) = _call("CreateProgram", source.encode(), b"generated.cu", len(headers), [*headers.values()], [*headers])
    try:
        target = f"{'compute' if as_ptx else 'sm'}_{capability}{'a' if capability == 90 else ''}"
        options = [*_OPTIONS, f"--gpu-architecture={target}".encode()]
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = _output(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            raise RuntimeError(f"NVRTC {_version()} could not compile a generated kernel for sm_{capability}:\n{log}")
        return _output(program, "PTX" if as_ptx else "CUBIN")
    finally:
        _call("DestroyProgram", program)


@functools.cache
def fingerprint() -> str:
    """Changes with the compiler, its options and the templates."""
    return hashlib.sha256(repr((_version(), _OPTIONS, _headers())).encode()).hexdigest()


@functools.cache
def _headers() -> dict[bytes, bytes]:
    root = Store().sources
    files = [file for pattern in _HEADERS for file in sorted(root.glob(pattern))]
    stand_ins = {b"cstdint": _CSTDINT} | dict.fromkeys(_HOST_HEADERS, b'#include "common/nvrtc.cuh"\n')
    return stand_ins | {bytes(file.relative_to(root)): file.read_bytes() for file in files}


@functools.cache
def _nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # The first call loads the library.
    except (ImportError, RuntimeError) as error:
        major = (torch.version.cuda or "13").partition(".")[0]
        raise RuntimeError(
            f"gcnrt.mx.matmul needs NVRTC on a GPU, but it does not load ({error}). Install a CUDA build of torch "
            f"from PyPI, or: pip install 'cuda-bindings[all]=={major}.*'"
        ) from error
    return nvrtc


def _version() -> str:
    return ".".join(map(str, _call("Version")))


def _call(name: str, *arguments: Any) -> list[Any]:
    status, *results = getattr(_nvrtc(), f"nvrtc{name}")(*arguments)
    if status:
        raise RuntimeError(f"nvrtc{name} failed: {status.name}")
    return results


def _output(program: Any, what: str) -> bytes:
    buffer = bytearray(*_call(f"Get{what}Size", program))
    _call(f"Get{what}", program, buffer)
    return bytes(buffer)
