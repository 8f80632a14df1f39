"""Chooses the device to run on, and measures time and memory there."""

import re
import resource
import time

import torch

from gcnrt import _native
from gcnrt._native.settings import OLDEST_ARCH
from gcnrt.cli.output import Mistake


def choose_device(name: str) -> tuple[torch.device, list[str]]:
    """The device that --device names, and a note if `auto` had to pass over a GPU."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu"), []
    named = re.fullmatch(r"auto|cuda(?::([0-9]+))?", name)
    if named is None:
        raise Mistake(f"--device is {name!r}, but it must be auto, cpu, cuda or cuda:N.")
    index = int(named[1] or 0)
    reason = why_no_gpu(index)
    if reason is None:
        if index > 0:
            torch.cuda.set_device(index)  # Checkpoints hold the random generator of the current GPU.
        return torch.device("cuda", index), []
    if name == "auto":
        return torch.device("cpu"), [f"Running on the CPU, because {reason}. gcnrt doctor says more."]
    raise Mistake(f"--device is {name}, but {reason}. Use --device cpu, or see gcnrt doctor.")


def why_no_gpu(index: int) -> str | None:
    """Why gcnrt cannot run on a GPU, as a clause, or None if it can."""
    if not torch.cuda.is_available():
        return "torch sees no GPU"
    if index >= (count := torch.cuda.device_count()):
        return f"the GPUs are numbered 0 to {count - 1}"
    major, minor = torch.cuda.get_device_capability(index)
    if 10 * major + minor < OLDEST_ARCH:
        return f"GPU {index} has compute capability {major}.{minor} and gcnrt needs {OLDEST_ARCH / 10} or later"
    if not _native.C.with_cuda:
        return "gcnrt was built without its GPU kernels"
    if refuses_kernels(index):
        return f"the driver loads no kernel of this build on GPU {index} (set GCNRT_CUDA_ARCHS={major}{minor})"
    return None


def refuses_kernels(index: int) -> bool:
    """Whether a GPU that gcnrt supports cannot load this build's, as when its PTX is too new for the driver."""
    major, minor = torch.cuda.get_device_capability(index)
    is_recent = 10 * major + minor >= OLDEST_ARCH
    return is_recent and _native.C.with_cuda and not _native.C.has_image(index)


def device_label(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return f"cpu (threads: {torch.get_num_threads()})"


def now_ms(device: torch.device) -> float:
    """The clock, once the device has finished what was queued."""
    torch.get_device_module(device).synchronize(device)
    return time.perf_counter() * 1e3


def peak_memory_bytes(device: torch.device) -> int:
    """On a GPU, the most that tensors have held. On the CPU, the process's peak, which includes torch itself."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
