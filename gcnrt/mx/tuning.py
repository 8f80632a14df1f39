"""Which kernel serves a GEMM: the analyzer lists variants, NVRTC compiles them, and the autotuner picks one."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import torch

from gcnrt import forks
from gcnrt._native import C
from gcnrt.mx import cache, nvrtc


class Case(NamedTuple):
    """GEMMs that share a kernel."""

    device: torch.device
    formats: tuple[object, ...]
    row_bits: int  # Batches differ a little in their rows, and must not each be tuned.
    b_shape: tuple[int, ...]
    portable: bool


_chosen: dict[Case, C.MxKernel] = {}
_loaded: dict[tuple[torch.device, str], C.MxKernel] = {}  # By source.
_lock = forks.lock()


def kernel_for(gemm: C.MxGemm, case: Case) -> C.MxKernel:
    kernel = _chosen.get(case)
    if kernel is not None:
        return kernel
    with _lock, torch.cuda.device(case.device):
        variants = gemm.variants(case.portable)
        if len(variants) > 1:
            key = repr((torch.cuda.get_device_name(), case[1:], nvrtc.fingerprint()))
            winner = cache.read("choice", key)
            known = [variant for variant in variants if variant.description.encode() == winner]
            if not known and torch.cuda.is_current_stream_capturing():  # Nothing can be timed now.
                return _load(variants[:1], case.device)[0]
            if not known:
                # Every variant of a case adds in the same order, so autotuning cannot change the result.
                known = [variants[gemm.fastest(_load(variants, case.device))]]
                cache.write("choice", key, known[0].description.encode())
            variants = known
        return _chosen.setdefault(case, _load(variants, case.device)[0])


def _load(variants: list[C.MxVariant], device: torch.device) -> list[C.MxKernel]:
    missing = [variant for variant in variants if (device, variant.source) not in _loaded]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        compiled = functools.partial(nvrtc.code_for, gpu=device)
        cubins = pool.map(compiled, [variant.source for variant in missing])
        for variant, cubin in zip(missing, cubins, strict=True):
            _loaded[device, variant.source] = C.MxKernel(variant, cubin, device)
    return [_loaded[device, variant.source] for variant in variants]
