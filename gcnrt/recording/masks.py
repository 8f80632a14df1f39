"""Indexing with a constant boolean mask, without asking the GPU how many of its values are true."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gcnrt.graph.identity import IdentityCache, stamp_of


class Masks:
    """The indices of the masks that a step has used."""

    def __init__(self) -> None:
        self._known: IdentityCache[tuple[Tensor, ...]] = IdentityCache()

    def indices(self, indexed: Tensor, position: int, mask: Tensor) -> tuple[Tensor, ...] | None:
        """The indices, if the same mask has indexed this shape before, and so is known to fit it."""
        owner = owner_of(mask)
        return None if mask.is_inference() else self._known.peek(owner, stamp_of(owner), _use(indexed, position, mask))

    def learn(self, indexed: Tensor, position: int, mask: Tensor) -> None:
        if not mask.is_inference():
            owner = owner_of(mask)
            with torch.inference_mode(False):  # A later backward pass may save the indices.
                self._known.get(owner, stamp_of(owner), _use(indexed, position, mask), lambda: _nonzero(mask))


def owner_of(mask: Tensor) -> Tensor:
    """`masks[:, split]` is a new tensor each time, but its base is not."""
    return mask if mask._base is None else mask._base


def masks_among(parts: tuple[Any, ...], is_on_device: Callable[[Tensor], bool]) -> dict[int, Tensor]:
    return {
        position: part
        for position, part in enumerate(parts)
        if isinstance(part, Tensor) and part.dtype == torch.bool and part.dim() > 0 and is_on_device(part)
    }


def _nonzero(mask: Tensor) -> tuple[Tensor, ...]:
    return tuple(index.contiguous() for index in mask.nonzero(as_tuple=True))


def _use(indexed: Tensor, position: int, mask: Tensor) -> tuple[Any, ...]:
    return indexed.shape, position, mask.shape, mask.stride(), mask.storage_offset()
