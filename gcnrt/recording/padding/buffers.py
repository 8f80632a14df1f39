"""The padded copy of a batch argument, from which a recording reads."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import version_of
from gcnrt._native import C
from gcnrt._pyg import notes_on, replace_notes, storage_of, values_of
from gcnrt.recording.fallback import FallbackReason
from gcnrt.recording.padding import reasons
from gcnrt.recording.padding.audit import Audit
from gcnrt.recording.padding.corrections import Rows
from gcnrt.recording.padding.offers import Offer
from gcnrt.recording.padding.outsiders import WITHHELD
from gcnrt.recording.watch import Watch


class PaddedBuffers:
    """For the batches of one form. They are filled from a batch's own tensors, so no write to those is missed."""

    def __init__(self, sizes: tuple[int, int]) -> None:
        self.numbers: set[float] = set()  # What the warm-up calls gave to torch, or returned.
        self._sizes = sizes
        self._buffers: list[Tensor] = []

    def load(self, offer: Offer) -> None:
        tensors = [*offer.tensors.values()]
        if not self._buffers:
            with torch.inference_mode(False):
                self._buffers = [each.new_empty(shape) for each, shape in zip(tensors, offer.shapes, strict=True)]
                self._counts = torch.empty(2, dtype=torch.int64, device=tensors[0].device)
                self._real_rows = dict(zip(self._sizes, self._counts, strict=True))  # The recordings read these views.
        C.pad_batch(tensors, self._buffers, self._counts, offer.counts[0], self._sizes[0])

    def audited(self, step: Callable[..., Any], offer: Offer, watch: Watch) -> Callable[..., Any]:
        """The step, given the buffers in place of the batch."""
        padded = self._batch_like(offer)
        rows = Rows(self._real_rows, padded.batch, offer.known_graphs)
        audit = Audit(rows, self._buffers, self.numbers, watch)

        def on_buffers(*args: Any, **kwargs: Any) -> Any:
            swap, before = {id(offer.batch): padded}.get, self._state_of(padded)
            args, kwargs = (*[swap(id(v), v) for v in args],), {k: swap(id(v), v) for k, v in kwargs.items()}
            result = audit.run(step, args, kwargs)
            if self._state_of(padded) != before:
                watch.note(FallbackReason(reasons.WRITES_TO_BATCH))
            return result

        return on_buffers

    def trimmed(self, result: Tensor, offer: Offer) -> Tensor:
        for dimension, length in enumerate(result.shape):
            if length in self._sizes:
                return result.narrow(dimension, 0, offer.counts[self._sizes.index(length)])
        return result

    def _batch_like(self, offer: Offer) -> Any:
        """What a replay could not follow from batch to batch is withheld."""
        padded = copy.copy(offer.batch)
        replace_notes(storage_of(padded), WITHHELD)
        values = values_of(storage_of(padded))
        values |= dict.fromkeys(values, WITHHELD) | dict(zip(offer.tensors, self._buffers, strict=True))
        if "num_nodes" in values:
            values["num_nodes"] = self._sizes[0]
        return padded

    def _state_of(self, padded: Any) -> list[Any]:
        storage = storage_of(padded)
        values = [(name, id(value)) for name, value in (notes_on(storage) | values_of(storage)).items()]
        return [*values, *(version_of(buffer) for buffer in self._buffers)]
