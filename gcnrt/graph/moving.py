"""Lets what a loader knows of a batch's tensors follow them to another device, where it saves a check and a sort."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from gcnrt.devices import has_kernels
from gcnrt.graph.cache import may_cache
from gcnrt.graph.identity import IdentityCache, queue_stamps

_vouchers: IdentityCache[Callable[[Tensor], None]] = IdentityCache()


@dataclass
class _Moves:
    are_reported: bool = False  # Whether anybody calls `follow`.


moves = _Moves()


def when_moved(tensor: Tensor, vouch: Callable[[Tensor], None]) -> None:
    """Has `vouch` called with each copy that is made while the tensor is unchanged. It must not hold the tensor."""
    if moves.are_reported and tensor.is_cpu and may_cache(tensor):
        _vouchers.put(tensor, queue_stamps(tensor), None, vouch)


def follow(original: Tensor, copy: Tensor) -> None:
    """Reports a copy that has just been made."""
    if _vouchers.unchecked(original, None) is not None and has_kernels(copy.device) and may_cache(original):
        if (vouch := _vouchers.peek(original, queue_stamps(original), None)) is not None:
            vouch(copy)
