"""A call's arguments, and the static buffers from which a recording reads them."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

from gcnrt.recording.batches import Offer, offer_among
from gcnrt.recording.batches.buffers import PaddedBuffers
from gcnrt.recording.memory import Memory
from gcnrt.recording.nests import describe, map_tensors


class Call:
    """Calls with equal signatures differ only in the values of `tensors`, and in the graphs of a loader's batch."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], is_on_device: Callable[[Tensor], bool]) -> None:
        self.args, self.kwargs = args, kwargs
        self.tensors: list[Tensor] = []
        self.objects: list[Any] = []  # What cannot be copied into a buffer, and so is known by identity.
        self.classes: set[type] = set()  # Of the containers, whose properties and defaults the step may read.
        self._is_on_device = is_on_device
        self._positions: dict[int, int] = {}
        self.offer: Offer | None = None
        offer = offer_among((*args, *kwargs.values()))
        if offer is not None and is_on_device(offer.tensors["edge_index"]):
            self.offer, batch = offer, offer.batch
            self.classes.add(type(batch))
            places = [each is batch for each in (*args, *kwargs.values())]
            args = tuple(None if each is batch else each for each in args)
            kwargs = {name: None if each is batch else each for name, each in kwargs.items()}
            self.signature: Hashable = offer.form, *places, describe((args, kwargs), self._describe, self.classes)
        else:
            self.signature = describe((args, kwargs), self._describe, self.classes) if args or kwargs else ()

    def _describe(self, leaf: Any) -> Hashable:
        plain = type(leaf) is Tensor and leaf.layout == torch.strided and not leaf.requires_grad
        if not plain or not self._is_on_device(leaf):
            self.objects.append(leaf)
            return id(leaf)
        position = self._positions.setdefault(id(leaf), len(self.tensors))
        if position == len(self.tensors):
            self.tensors.append(leaf)
        return position, leaf.shape, leaf.stride(), leaf.dtype, leaf.device

    def has_changed(self) -> bool:
        """Whether the containers among the arguments now hold anything else."""
        now = Call(self.args, self.kwargs, self._is_on_device)
        return now.signature != self.signature or now._identities() != self._identities()

    def _identities(self) -> list[int]:
        return [*map(id, (*self.tensors, *(self.offer.tensors.values() if self.offer else ())))]

    def reading_from(self, buffers: dict[int, Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """(args, kwargs) with these positions' tensors replaced."""
        replacements = {id(self.tensors[position]): buffer for position, buffer in buffers.items()}
        return map_tensors((self.args, self.kwargs), lambda tensor: replacements.get(id(tensor), tensor))


class Inputs:
    """The tensor arguments of one signature.

    One that has always been the same tensor is read where it lies. That saves a copy, and lets an
    edge_index keep its plans and a mask its indices. Once it differs, it gets a buffer for good.
    """

    def __init__(self, call: Call) -> None:
        self.buffers: dict[int, Tensor] = {}
        self.padded = None if call.offer is None else PaddedBuffers(call.offer)
        self._objects = call.objects  # Kept alive, so that no other object takes their ids.
        self._steady = {position: weakref.ref(tensor) for position, tensor in enumerate(call.tensors)}

    def load(self, call: Call) -> bool:
        """Fills the buffers. Returns whether there is a new one, which no earlier recording reads."""
        known = len(self.buffers)
        for position, earlier in list(self._steady.items()):
            tensor = call.tensors[position]
            if earlier() is not tensor:
                del self._steady[position]
                with torch.inference_mode(False):
                    self.buffers[position] = torch.empty_like(tensor)
        for position, buffer in self.buffers.items():
            buffer.copy_(call.tensors[position])
        if self.padded is not None and call.offer is not None:
            self.padded.load(call.offer)
        return len(self.buffers) > known


class Aliasing:
    """A recording reads copies of some arguments, so none may share memory with what is written meanwhile.

    Attributes:
        written: the positions of those that it writes to.
    """

    def __init__(self, buffers: dict[int, Tensor], outsiders: list[Tensor], written: Memory) -> None:
        self.written = [position for position, buffer in buffers.items() if written.overlaps(buffer)]
        self._read = [position for position in buffers if position not in self.written]
        self._outsiders = Memory(outsiders if self.written else ())
        self._written_outsiders = Memory(filter(written.overlaps, outsiders if buffers else ()))

    def spoils(self, call: Call) -> bool:
        for position in self.written:
            others = Memory(tensor for at, tensor in enumerate(call.tensors) if at != position)
            if self._outsiders.overlaps(call.tensors[position]) or others.overlaps(call.tensors[position]):
                return True
        return any(self._written_outsiders.overlaps(call.tensors[position]) for position in self._read)
