"""Whether torch is running plainly, or something is tracing or transforming it."""

import torch
from torch.autograd import forward_ad

_dispatch_modes = torch._C._len_torch_dispatch_stack
_transforms_active = torch._C._are_functorch_transforms_active
_jit_tracing = torch._C._is_tracing


def is_eager() -> bool:
    """True if tensors are what they seem, so that the extension may be called without going through the dispatcher."""
    if torch.compiler.is_compiling():
        return False
    return not (_dispatch_modes() or _transforms_active() or _jit_tracing() or forward_ad._current_level >= 0)


def is_transforming() -> bool:
    """True under torch.func's transforms and forward-mode differentiation."""
    return _transforms_active() or forward_ad._current_level >= 0
