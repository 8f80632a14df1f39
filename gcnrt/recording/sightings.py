"""The tensors that one run of a step touched. None is kept alive, so that a replaced tensor shows by dying."""

import weakref
from dataclasses import dataclass

from torch import Tensor

from gcnrt.recording.obstacles import Place, here


@dataclass
class Sighting:
    tensor: "weakref.ref[Tensor]"
    version: int | None  # When first seen.
    is_result: bool  # Whether it was first seen as an operation's result.
    place: Place | None = None
    is_used: bool = False

    def is_written(self) -> bool:
        tensor = self.tensor()
        return tensor is not None and version_of(tensor) != self.version


def version_of(tensor: Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version


class Sightings:
    def __init__(self, earlier: "Sightings | None") -> None:
        self._by_id: dict[int, Sighting] = {}
        self._earlier = earlier._by_id if earlier else {}
        self._inherited: list[Sighting] = []

    def note_operand(self, tensor: Tensor) -> None:
        sighting = _find(self._by_id, tensor)
        if sighting is None:
            sighting = self._by_id[id(tensor)] = Sighting(weakref.ref(tensor), version_of(tensor), False, here())
            if _find(self._earlier, tensor):
                self._inherited.append(sighting)
        sighting.is_used = True

    def note_result(self, tensor: Tensor) -> None:
        if _find(self._by_id, tensor) is None:
            self._by_id[id(tensor)] = Sighting(weakref.ref(tensor), version_of(tensor), True)

    def was_used(self, tensor: Tensor) -> bool:
        sighting = _find(self._by_id, tensor)
        return sighting is not None and sighting.is_used

    def is_unwritten(self, tensor: Tensor) -> bool:
        sighting = _find(self._by_id, tensor)
        return not tensor.is_inference() and (sighting is None or not sighting.is_written())

    def outsiders(self) -> list[tuple[Tensor, Sighting]]:
        """The tensors that came from outside the step and are still alive."""
        pairs = ((each.tensor(), each) for each in self._by_id.values() if not each.is_result)
        return [(tensor, each) for tensor, each in pairs if tensor is not None]

    def disown_newcomers(self) -> None:
        """Takes the constants that the run before did not meet for this run's own."""
        for tensor, sighting in self.outsiders():
            sighting.is_result = not tensor.requires_grad and _find(self._earlier, tensor) is None

    def carried(self) -> list[Sighting]:
        """The tensors that the run before left behind, and that this run used and then replaced."""
        return [each for each in self._inherited if each.tensor() is None]


def _find(sightings: dict[int, Sighting], tensor: Tensor) -> Sighting | None:
    sighting = sightings.get(id(tensor))
    return sighting if sighting is not None and sighting.tensor() is tensor else None
