"""Indexing with a constant boolean mask, without asking the GPU how many of its values are true."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import base_of
from gcnrt.graph.identity import IdentityCache, queue_stamps


class Masks:
    """The indices of the masks that a step has used."""

    def __init__(self, is_on_device: Callable[[Tensor], bool]) -> None:
        self._is_on_device = is_on_device
        self._known: IdentityCache[tuple[Tensor, ...]] = IdentityCache()

    def index(self, func: Any, on_new: Callable[[], None], indexed: Tensor, index: Any, *value: Tensor) -> Any:
        """`indexed[index]`, or an assignment to it. `on_new` is called before a mask has to be read."""
        parts = index if isinstance(index, tuple) else (index,)
        masks = {position: part for position, part in enumerate(parts) if self._is_mask(part)}
        if not masks:
            return func(indexed, index, *value)
        uses = {position: _use(indexed, position, mask) for position, mask in masks.items()}
        known = {position: self._known.peek(*use) for position, use in uses.items()}
        if any(indices is None for indices in known.values()):
            on_new()
            result = func(indexed, index, *value)  # As written, so that torch checks the shapes.
            with torch.inference_mode(False):  # A later backward pass may save the indices.
                for position, mask in masks.items():
                    self._known.put(*uses[position], tuple(each.contiguous() for each in mask.nonzero(as_tuple=True)))
            return result
        parts = tuple(each for position, part in enumerate(parts) for each in known.get(position) or (part,))
        if len(parts) == 1 and not value:
            return indexed.index_select(0, parts[0])  # Its gradient needs no sort.
        return func(indexed, parts, *value)

    def _is_mask(self, part: Any) -> bool:
        return isinstance(part, Tensor) and part.dtype == torch.bool and part.dim() > 0 and self._is_on_device(part)


def _use(indexed: Tensor, position: int, mask: Tensor) -> tuple[Tensor, Any, Any]:
    """A cache's (owner, stamp, key). `masks[:, split]` is a new tensor each time, but its base is not."""
    owner = mask if (base := base_of(mask)) is None else base
    return owner, queue_stamps(owner), (indexed.shape, position, mask.shape, mask.stride(), mask.storage_offset())
