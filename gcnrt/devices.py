"""Whether gcnrt's kernels run on a device. Where they do not, layers run PyG's code."""

import torch

from gcnrt._compat import run_while_tracing
from gcnrt._native import C
from gcnrt._native.settings import AMPERE, OLDEST_ARCH

_known: dict[torch.device, bool] = {torch.device("cpu"): True}


@run_while_tracing
def has_kernels(device: torch.device) -> bool:
    """True for the CPU, and for a CUDA GPU that can load this build's kernels. Each device is asked once."""
    known = _known.get(device)
    if known is not None:
        return known
    if device.type != "cuda" or not C.with_cuda:
        return device.type == "cpu"
    if device.index is None:
        return has_kernels(torch.device("cuda", torch.cuda.current_device()))
    is_recent = hardware_capability(device) >= OLDEST_ARCH
    return _known.setdefault(device, is_recent and C.has_image(device.index))


@run_while_tracing
def why_no_kernels(device: torch.device) -> str:
    """For a device that has none, a clause that begins with its name."""
    if device.type != "cuda":
        return f"{device.type}, and the kernels run on CUDA and the CPU"
    if not C.with_cuda:
        return f"{device}, and gcnrt was built without its GPU kernels (see gcnrt doctor)"
    if (capability := hardware_capability(device)) < OLDEST_ARCH:
        return (
            f"{device}, whose compute capability is {capability / 10}, and the kernels need {OLDEST_ARCH / 10} or later"
        )
    return f"{device}, whose driver can load no kernel of this build (see gcnrt doctor, and GCNRT_CUDA_ARCHS)"


def hardware_capability(gpu: torch.device) -> int:
    """90 for compute capability 9.0."""
    major, minor = torch.cuda.get_device_capability(gpu)
    return 10 * major + minor


def running_capability(gpu: torch.device) -> int:
    """What choices go by. Any GPU that runs a build for Turing alone counts as a Turing."""
    return C.running_capability(hardware_capability(gpu))


@run_while_tracing
def lacks_tensor_core_kernels(device: torch.device) -> bool:
    """True for a GPU that has only the kernels for CUDA cores, and so leaves GEMMs to cuBLAS."""
    return device.type == "cuda" and running_capability(device) < AMPERE
