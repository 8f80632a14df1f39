"""Whether gcnrt's kernels run on a device. Where they do not, layers run PyG's code."""

import torch

from gcnrt._native import C

OLDEST_CAPABILITY = 8, 0

_known: dict[torch.device, bool] = {torch.device("cpu"): True}


def has_kernels(device: torch.device) -> bool:
    """True for the CPU, and for a CUDA GPU that can load this build's kernels. Each device is asked once."""
    known = _known.get(device)
    if known is not None:
        return known
    if device.type != "cuda" or not C.with_cuda:
        return device.type == "cpu"
    if device.index is None:
        return has_kernels(torch.device("cuda", torch.cuda.current_device()))
    is_recent = torch.cuda.get_device_capability(device) >= OLDEST_CAPABILITY
    return _known.setdefault(device, is_recent and C.has_image(device.index))


# What torch.compiler.assume_constant_result does, without its slow import of Dynamo.
has_kernels._dynamo_marked_constant = True  # type: ignore[attr-defined]
