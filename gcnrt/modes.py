"""Whether torch is running plainly, or something is tracing or transforming it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch.autograd import forward_ad
from torch.nn.modules import module as _modules
from torch.utils._python_dispatch import _disable_current_modes

_Function = TypeVar("_Function", bound=Callable[..., Any])

_dispatch_modes = torch._C._len_torch_dispatch_stack
_transforms_active = torch._C._are_functorch_transforms_active
_jit_tracing = torch._C._is_tracing


def run_while_tracing(function: _Function) -> _Function:
    """`torch.compiler.assume_constant_result`, without the seconds that it takes to import Dynamo."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def is_eager() -> bool:
    """True if tensors are what they seem, so that the extension may be called without going through the dispatcher."""
    if torch.compiler.is_compiling():
        return False
    return not (_dispatch_modes() or _transforms_active() or _jit_tracing() or forward_ad._current_level >= 0)


def is_transforming() -> bool:
    """True under torch.func's transforms and forward-mode differentiation."""
    return _transforms_active() or forward_ad._current_level >= 0


def is_leaving_python() -> bool:
    """True under torch.jit.trace and both ONNX exporters, whose results must run without gcnrt, on any size."""
    return _is_exporting_to_onnx() if torch.compiler.is_compiling() else _jit_tracing()


@run_while_tracing
def _is_exporting_to_onnx() -> bool:
    return "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export()


@contextmanager
def untraced() -> Iterator[None]:
    """Computes real tensors in the midst of such an export, which then takes them for constants."""
    state = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
    try:
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            yield
    finally:
        torch._C._set_tracing_state(state)  # type: ignore[attr-defined]


def has_global_hooks() -> bool:
    """Whether someone has hooked the calls of all modules. gcnrt's own hooks, such as the profiler's, only watch."""
    forward = _modules._global_forward_pre_hooks, _modules._global_forward_hooks
    if _modules._global_backward_pre_hooks or _modules._global_backward_hooks:
        return True
    if not (forward[0] or forward[1]):
        return False
    owners = [str(getattr(hook, "__module__", None)) for hooks in forward for hook in list(hooks.values())]
    return not all([owner.startswith("gcnrt.") for owner in owners])
