"""What a finished run shows to be in the way of a replay, beyond what was noticed as it ran."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from gcnrt._native import C
from gcnrt.graph.identity import stamp_of
from gcnrt.recording import fallback
from gcnrt.recording.fallback import FallbackReason
from gcnrt.recording.gradients import leaves_behind
from gcnrt.recording.nests import describe, tensors_in
from gcnrt.recording.watch import Watch

_CONSTANTS = (torch.dtype, torch.device)


def judge(watch: Watch, result: Any) -> None:
    """Leaves it in `watch.fallback_reason`."""
    if len(watch.devices) > 1 or any(isinstance(each, DistributedDataParallel) for each in watch.modules.values()):
        watch.fallback_reason = FallbackReason(fallback.MANY_DEVICES)  # It explains whatever else was noticed.
    watch.note(_in_tensors(watch) or fallback.in_python(watch.walk) or _in_result(watch, result))


def needs_gradient(watch: Watch, result: Any) -> bool:
    """Whether the step's autograd graph reaches beyond it, on either side."""
    if not leaves_behind(tensors_in(result)) <= watch.differentiated:  # As a discriminator's step returns its fakes.
        return True
    if not watch.differentiated:
        return False
    older = (tensor for tensor, outsider in watch.tracking.outsiders() if outsider.is_older)
    return any(watch.tracking.was_used(tensor) and tensor.grad_fn is not None for tensor in older)


def _in_tensors(watch: Watch) -> FallbackReason | None:
    for tensor, outsider in watch.tracking.outsiders():
        if outsider.is_older and C.placements([tensor]) != [outsider.placement]:
            return FallbackReason(fallback.MOVES_TENSOR, outsider.moved_at or outsider.line)
        if outsider.stamp is not None and stamp_of(tensor) != outsider.stamp:
            is_state = outsider.line in watch.optimizers.values()
            return FallbackReason(fallback.COUNTS_ON_HOST if is_state else fallback.WRITES_TO_HOST, outsider.line)
    return None


def _in_result(watch: Watch, result: Any) -> FallbackReason | None:
    """A replay makes its result afresh, and so must see all that is in it."""
    leaves: list[Any] = []
    describe(result, leaves.append)
    for leaf in leaves:
        if not isinstance(leaf, (Tensor, *_CONSTANTS)) and id(leaf) not in watch.walk.values.variables:
            return FallbackReason(fallback.returns(type(leaf)))
    return None
