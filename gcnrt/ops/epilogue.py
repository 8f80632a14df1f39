"""The activation and dropout that a fused op applies as it stores its result. See csrc/common/epilogue.h."""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Epilogue(NamedTuple):
    activation: str = "none"  # Or "relu".
    dropout: float = 0  # The chance, below 1, that an element is dropped.

    def __call__(self, y: Tensor) -> Tensor:
        """In torch's own operations."""
        y = y.relu() if self.activation == "relu" else y
        return torch.nn.functional.dropout(y, self.dropout) if self.dropout else y

    def draw(self, like: Tensor, rows: int, width: int) -> Tensor:
        """The mask that torch's dropout would draw, so that a seed gives PyG's numbers."""
        keep = torch.native_dropout(like.new_empty(rows, width), self.dropout, True)[1]
        return keep if rows and width else keep.bool()  # On the CPU, an empty mask has the input's type.

    def native(self, bias: Tensor | None, residual: Tensor | None, keep: Tensor | None) -> Any:
        """As the extension takes it. A bias alone costs the host less to pass."""
        if self is NO_EPILOGUE and residual is None:
            return bias
        return bias, residual, keep, self.activation, 1 / (1 - self.dropout)

    def saved(self, y: Tensor, keep: Tensor | None) -> Tensor | None:
        """The one tensor that the backward pass reads. After ReLU, y shows what was dropped."""
        return y if self.activation == "relu" else keep

    def native_backward(self, saved: Tensor | None) -> tuple[Tensor | None, Any]:
        """The arguments `y` and `epilogue` of the extension's backward passes."""
        if saved is None:
            return None, None
        y, keep = (saved, None) if self.activation == "relu" else (None, saved)
        return y, self.native(None, None, keep)

    def again(self, y: Tensor, saved: Tensor) -> Tensor:
        """Repeats an earlier call, as far as derivatives can tell."""
        return (y / (1 - self.dropout)).masked_fill(saved <= 0 if self.activation == "relu" else ~saved, 0)


NO_EPILOGUE = Epilogue()
