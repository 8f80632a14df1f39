"""A stream for preparing batches, so that waiting for a batch is not waiting for the last training step."""

import contextlib
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class PrefetchStream:
    """Without a GPU it does nothing."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device, priority=-1) if device.type == "cuda" else None

    def __reduce__(self) -> tuple[Any, ...]:
        return PrefetchStream, (self._device,)  # Streams belong to one process.

    def catch_up(self) -> None:
        """What this stream does next will see all that the caller has queued."""
        if self._stream is not None:
            self._stream.wait_stream(torch.cuda.current_stream(self._device))

    def working(self) -> contextlib.AbstractContextManager[Any]:
        """Makes this stream current."""
        return contextlib.nullcontext() if self._stream is None else torch.cuda.stream(self._stream)

    def hand_over(self, tensors: Iterable[Tensor]) -> None:
        """Gives the caller's stream all that this stream has done, and these tensors that it made.

        It waits for this stream, which may be reading host memory that the caller is about to change.
        """
        if self._stream is None:
            return
        caller = torch.cuda.current_stream(self._device)
        self._stream.synchronize()
        for tensor in tensors:
            if tensor.is_cuda and tensor.layout == torch.strided:
                tensor.record_stream(caller)
