"""What must be as it was for a recording to do what the step would."""

import operator
import weakref
from collections.abc import Hashable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.optim import Optimizer

from gcnrt._compat import float32_precision, function_mode_count
from gcnrt._native import C
from gcnrt.choice import current
from gcnrt.graph.identity import stamps_of
from gcnrt.recording.watch import Watch
from gcnrt.state import Finding


def modes() -> tuple[Hashable, ...]:
    """torch's switches, and ours."""
    return (
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.is_anomaly_enabled(),
        torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda"),
        torch.are_deterministic_algorithms_enabled(),
        torch.get_default_dtype(),
        function_mode_count(),
        float32_precision("cuda", "matmul"),
        float32_precision("cuda", "conv"),
        float32_precision("cuda", "rnn"),
        current.choice,
        current.cache,
        current.precision,
    )


class Cast:
    """The device, modules, optimisers and learned tensors that a step has been seen to use."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.modules: list[Module] = []
        self.optimizers: list[Optimizer] = []
        self.leaves: list[Tensor] = []

    def situation(self) -> Hashable:
        """What a script switches back and forth between calls. Each value has a recording of its own."""
        return (
            *[module.training for module in self.modules],
            *[leaf.requires_grad + 2 * (leaf.grad is None) for leaf in self.leaves],  # Cheaper to hash than pairs.
            *modes(),
        )

    def learn(self, watch: Watch) -> bool:
        """Adds what a run used. Returns whether any of it is new."""
        tensors = (tensor for tensor, _ in watch.tracking.outsiders())
        leaves = [each for each in tensors if each.is_leaf and (each.requires_grad or isinstance(each, Parameter))]
        moved = self.device not in watch.devices
        if moved:
            self.device = next(iter(watch.devices))
        modules, optimizers = watch.modules.values(), watch.optimizers
        grown = _extend(self.modules, modules), _extend(self.optimizers, optimizers), _extend(self.leaves, leaves)
        return moved or any(grown)


def _extend(known: list[Any], seen: Iterable[Any]) -> bool:
    ids = set(map(id, known))
    new = {id(each): each for each in seen if id(each) not in ids}
    known += new.values()
    return bool(new)


class Guards:
    """Made after a run that changed nothing. `others` are tensors that it read, and that no variable leads to."""

    def __init__(self, watch: Watch, others: Iterable[Tensor] = ()) -> None:
        walk, constant = watch.walk, watch.walk.source.constant
        for module, variable, name in walk.found(Module):  # The cast reads their flags, and sets the leaves' gradients.
            walk.require(f"{variable} is {constant(module)}", name)
        found = [*walk.found(Tensor)]
        for tensor, variable, name in found:
            if tensor.requires_grad:
                walk.require(f"{variable} is {constant(weakref.ref(tensor))}()", name)
        self._findings = [walk.finding(name) for _, _, name in found]
        self._others = [weakref.ref(tensor) for tensor in others if id(tensor) not in walk.values.variables]
        self._placements = C.placements([*(tensor for tensor, _, _ in found), *map(operator.call, self._others)])
        on_host = [(tensor, each) for tensor, each in watch.tracking.outsiders() if each.stamp is not None]
        self._on_host, self._stamps = [each for _, each in on_host], [each.stamp for _, each in on_host]
        self._python = walk.guard("", f"[{', '.join(variable for _, variable, _ in found)}]")

    def broken_by(self) -> Finding | None:
        if (tensors := self._python.run()) is None:
            return self._python.last_change()
        try:
            tensors += map(operator.call, self._others)
            if (placements := C.placements(tensors)) != self._placements:
                moved = zip(self._findings, placements, self._placements, strict=False)
                return next((finding for finding, new, old in moved if new != old), _A_TENSOR)
            if self._on_host and stamps_of([each.tensor() for each in self._on_host]) != self._stamps:  # type: ignore[misc]
                return Finding("a tensor on the CPU", self._on_host[0].line)
        except TypeError:  # One has died.
            return _A_TENSOR
        return None


_A_TENSOR = Finding("a tensor", None)
