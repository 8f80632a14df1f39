"""Lets an optimiser that was made without `capturable=True` be recorded."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor
from torch.optim import SGD, Adam, AdamW, Optimizer

_COUNTERS = ("step", "mu_product")  # The state that torch keeps on the CPU unless an optimiser is capturable.


def make_capturable(optimizer: Optimizer, is_on_device: Callable[[Tensor], bool], exits: ExitStack) -> None:
    """Moves the step counts to the GPU. The options last for one `step`, so that a checkpoint holds the user's."""
    originals = []
    for group in optimizer.param_groups:
        if group.get("capturable") is not False or not all(map(is_on_device, group["params"])):
            continue
        changes = {"capturable": True} | ({"fused": True} if _may_fuse(optimizer, group) else {})
        originals.append((group, {name: group[name] for name in changes}))
        group.update(changes)
        _move_counters(optimizer, group, to_host=False)

    def restore(*_: Any) -> None:
        for group, options in originals:
            group.update(options)

    exits.callback(restore)  # If it raises.
    exits.enter_context(optimizer.register_step_post_hook(restore))


def is_torchs(optimizer: Optimizer) -> bool:
    """Whether it is one of torch's own that can be recorded, and no subclass."""
    is_capturable = type(optimizer) is SGD or "capturable" in optimizer.defaults
    is_plain = not any(group.get("differentiable") for group in optimizer.param_groups)
    return type(optimizer).__module__.startswith("torch.optim.") and is_capturable and is_plain


def return_counters(optimizer: Optimizer) -> None:
    """For plain running, which would wait for the GPU to read each count."""
    for group in optimizer.param_groups:
        if group.get("capturable") is False and not group.get("fused") and not isinstance(optimizer, torch.optim.ASGD):
            _move_counters(optimizer, group, to_host=True)


def _may_fuse(optimizer: Optimizer, group: dict[str, Any]) -> bool:
    """Capturable Adam takes over a dozen launches; fused, it takes two. A choice that the user made stands."""
    if type(optimizer) not in (Adam, AdamW) or group["fused"] is not None or group["foreach"] is not None:
        return False
    if group["differentiable"] or any(isinstance(beta, Tensor) for beta in group["betas"]):
        return False
    is_usual = (each.dtype == torch.float32 and each.is_contiguous() for each in group["params"])
    lr_is_usual = not isinstance(group["lr"], Tensor) or group["lr"].dtype == torch.float32
    return torch.get_default_dtype() == torch.float32 and lr_is_usual and all(is_usual)


def _move_counters(optimizer: Optimizer, group: dict[str, Any], to_host: bool) -> None:
    for parameter in group["params"]:
        state = optimizer.state.get(parameter, {})
        for name in _COUNTERS:
            if isinstance(state.get(name), Tensor):
                state[name] = state[name].to("cpu" if to_host else parameter.device)
