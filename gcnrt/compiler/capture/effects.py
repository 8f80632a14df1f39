"""Refuses what functions do to tensors, or learn from them, that leaves no operation in a trace."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor

from gcnrt._compat import AUTOGRAD_ATTRIBUTES, tree_any
from gcnrt.compiler.errors import Untraceable, is_library

_AUTOGRAD = {*AUTOGRAD_ATTRIBUTES, *"grad requires_grad_ detach_ register_hook retain_grad backward".split()}
_VALUES = frozenset("item tolist numpy __array__ __bool__ __int__ __float__ __index__ data_ptr equal allclose".split())
_PRINTS = ("__repr__", "__format__")
# What a compilation's guard checks, or what follows from that.
_FACTS = frozenset(
    "shape size __len__ numel nelement dim ndim ndimension dtype type itemsize element_size result_type is_complex "
    "is_floating_point is_quantized device get_device is_cpu is_cuda is_meta layout is_sparse is_nested".split()
)


def check_call(name: str) -> None:
    """Of one of torch's functions, before it runs."""
    if name in ("__set__", "__delete__"):
        raise Untraceable("it assigns to an attribute of a tensor")
    if name in _AUTOGRAD:
        raise Untraceable(f"it uses a tensor's {name}")
    if name in _VALUES or name in _PRINTS:
        raise Untraceable("it reads a tensor's values into Python")


def check_result(name: str, arguments: Any, result: Any) -> None:
    """A call that takes a tensor and gives none was made for an effect, or for an answer that may change."""
    if name not in _FACTS and name != "__setitem__" and not _has_tensor(result) and _has_tensor(arguments):
        raise Untraceable(f"it uses a tensor's {name}")


def _has_tensor(value: Any) -> bool:
    return isinstance(value, Tensor) or tree_any(lambda leaf: isinstance(leaf, Tensor), value)


@contextlib.contextmanager
def refusing_assignments(refuse: Callable[[str], None]) -> Iterator[None]:
    """No mode of torch's sees `tensor.name = value`, which would be lost, or leave a fake tensor on a real one."""
    thread, is_nested = threading.get_ident(), "__setattr__" in vars(Tensor)

    def assign(tensor: Tensor, name: str, value: Any) -> None:
        if threading.get_ident() == thread and not is_library(sys._getframe(1).f_code.co_filename):
            refuse(f"it assigns to a tensor's {name}")
        object.__setattr__(tensor, name, value)

    if is_nested:
        yield
        return
    Tensor.__setattr__ = assign  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        del Tensor.__setattr__
