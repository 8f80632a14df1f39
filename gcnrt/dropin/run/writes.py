"""Notices a write between a model's call and the backward pass. Inductor's code may recompute from what it read."""

import weakref
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from gcnrt._compat import no_torch_function, version_or_none
from gcnrt.devices import has_kernels
from gcnrt.graph.graph import is_recording
from gcnrt.graph.identity import stamp_of

_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")  # No gradient of a training norm needs them.


class Versions:
    """Those of a call's arguments, and of the tensors other than parameters that the model holds."""

    def __init__(self, model: Module, arguments: Iterable[Any]) -> None:
        named = (pair for each in model.modules() for pair in (*vars(each).items(), *each.named_buffers(recurse=False)))
        values = *arguments, *(value for name, value in named if name not in _STATISTICS)
        self._versions = [(weakref.ref(each), _version(each)) for each in values if type(each) is Tensor]

    def have_changed(self) -> bool:
        return any((now := tensor()) is not None and _version(now) != old for tensor, old in self._versions)


def _version(tensor: Tensor) -> tuple[int | None, int | None]:
    """With a checksum where one can be taken, since torch counts no write through `.data`."""
    with no_torch_function():  # These are not the step's own operations, which `capture` watches.
        is_dense = tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_quantized
        is_readable = is_dense and has_kernels(tensor.device) and not is_recording(tensor)
        return version_or_none(tensor), stamp_of(tensor) if is_readable else None
