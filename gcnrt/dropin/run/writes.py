"""Notices a write between a model's call and the backward pass. Inductor's code may recompute from what it read."""

import weakref
from collections.abc import Iterable
from typing import Any

from torch import Tensor
from torch.nn import Module

from gcnrt._compat import version_or_none

_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")  # No gradient of a training norm needs them.


class Versions:
    """Those of a call's arguments, and of the tensors other than parameters that the model holds."""

    def __init__(self, model: Module, arguments: Iterable[Any]) -> None:
        named = (pair for each in model.modules() for pair in (*vars(each).items(), *each.named_buffers(recurse=False)))
        values = *arguments, *(value for name, value in named if name not in _STATISTICS)
        self._versions = [(weakref.ref(each), version_or_none(each)) for each in values if type(each) is Tensor]

    def have_changed(self) -> bool:
        return any((now := tensor()) is not None and version_or_none(now) != old for tensor, old in self._versions)
