"""The tensors that one run of a step touched. None is kept alive, so that a replaced tensor shows by dying."""

import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.graph.identity import stamp_of
from gcnrt.ops.primitive import PLAIN_TENSORS
from gcnrt.recording.memory import Memory, extents_of
from gcnrt.state import Line, users_line

_SMALL = 64  # Values. A larger tensor on the CPU is taken for data that the step does not read, unless it is seen to.


@dataclass
class Outsider:
    """A tensor that no operation of the run was seen to make. The extension may have made it all the same."""

    tensor: "weakref.ref[Tensor]"
    placement: int
    line: Line | None  # That last wrote to it, or else first met it.
    moved_at: Line | None = None
    is_older: bool = False  # Than the run, for certain.
    stamp: Hashable = None  # Of its values, if it is on the CPU, from where a recording takes them once.


class Tracking:
    def __init__(self, is_on_device: Callable[[Tensor], bool]) -> None:
        self.written = Memory()
        self._is_on_device = is_on_device
        self._outsiders: dict[int, Outsider] = {}
        self._results: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self._used: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self._writes: list[tuple[int, int]] = []

    def note_found(self, tensor: Tensor) -> None:
        """It is an argument, or a variable leads to it."""
        self._outsider(tensor).is_older = True

    def note_operand(self, tensor: Tensor) -> None:
        self._used[id(tensor)] = tensor
        if id(tensor) not in self._results:
            self._outsider(tensor)

    def note_result(self, tensor: Tensor) -> None:
        if (outsider := self._outsiders.get(id(tensor))) is None or outsider.tensor() is not tensor:
            self._results[id(tensor)] = tensor

    def note_write(self, tensor: Tensor) -> None:
        self.written.add(tensor)
        self._writes += extents_of(tensor)
        if id(tensor) not in self._results:
            self._outsider(tensor).line = users_line()

    def note_assignment(self, tensor: Tensor) -> None:
        """To one of its attributes, such as `data`."""
        if id(tensor) not in self._results and (outsider := self._outsider(tensor)).moved_at is None:
            if C.placements([tensor]) != [outsider.placement]:
                outsider.moved_at = users_line()

    def was_used(self, tensor: Tensor) -> bool:
        return id(tensor) in self._used

    def writes_to(self, tensor: Tensor) -> int:
        """How many there have been to its memory."""
        own = Memory([tensor])
        return sum(own.overlaps_extent(*extent) for extent in self._writes) if self.written.overlaps(tensor) else 0

    def outsiders(self) -> list[tuple[Tensor, Outsider]]:
        """Those that are still alive."""
        pairs = ((each.tensor(), each) for each in self._outsiders.values())
        return [(tensor, each) for tensor, each in pairs if tensor is not None]

    def _outsider(self, tensor: Tensor) -> Outsider:
        outsider = self._outsiders.get(id(tensor))
        if outsider is None or outsider.tensor() is not tensor:
            outsider = Outsider(weakref.ref(tensor), C.placements([tensor])[0], users_line())
            self._outsiders[id(tensor)] = outsider
        if (
            outsider.stamp is None
            and self._has_host_values(tensor)
            and (self.was_used(tensor) or tensor.numel() <= _SMALL)
        ):
            outsider.stamp = stamp_of(tensor)
        return outsider

    def _has_host_values(self, tensor: Tensor) -> bool:
        is_dense = type(tensor) in PLAIN_TENSORS and tensor.layout == torch.strided and not tensor.is_nested
        return is_dense and tensor.is_cpu and not self._is_on_device(tensor)
