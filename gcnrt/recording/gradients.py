"""Keeps each `.grad` as the step's Python would leave it, wherever and however the script clears gradients."""

from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import base_of, version_of
from gcnrt._native import C
from gcnrt.ops.primitive import PLAIN_TENSORS
from gcnrt.recording.tracking import Tracking


class Gradients:
    """Made just before a recording. Each replay writes to the same memory, and lends it to the leaves, or `copies`."""

    def __init__(self, leaves: list[Tensor], copies: bool) -> None:
        self._before = [(leaf, leaf.grad, None if leaf.grad is None else version_of(leaf.grad)) for leaf in leaves]
        self._copies = copies

    def undo(self) -> None:
        """After a recording, whose gradients hold no values yet."""
        for leaf, gradient, _ in self._before:
            leaf.grad = gradient

    def finish(self, tracking: Tracking) -> None:
        """After a recording that went well. A gradient that the step only threw away is not an input."""
        read = {
            leaf: gradient
            for leaf, gradient, version in self._before
            if gradient is not None and (version_of(gradient) != version or tracking.was_used(gradient))
        }
        self._readers, self._placements = [*read], C.placements([*read.values()])
        left = {leaf: leaf.grad for leaf, gradient, _ in self._before if leaf.grad is not gradient}
        made = {leaf: gradient.detach() for leaf, gradient in left.items() if gradient is not None}
        lent = {leaf: each for leaf, each in made.items() if each.layout == torch.strided and not self._copies}
        self._cleared = [leaf for leaf in left if leaf not in made]
        self._copied = [(leaf, gradient) for leaf, gradient in made.items() if leaf not in lent]
        self._lent = C.LentGradients([*lent], [*lent.values()])
        self.undo()
        self._before = []

    def have_moved(self) -> bool:
        """Whether one that the step reads, or adds to, is no longer where the recording has it."""
        return bool(self._readers) and C.placements([leaf.grad for leaf in self._readers]) != self._placements

    def are_kept(self) -> bool:
        """Whether the script still holds one that a replay would overwrite."""
        return self._lent.are_kept()

    def after_replay(self) -> None:
        self._lent.lend()
        for leaf in self._cleared:
            leaf.grad = None
        for leaf, gradient in self._copied:
            leaf.grad = gradient.clone()


def leaves_behind(tensors: list[Tensor]) -> set[int]:
    """The ids of those that a backward pass from these tensors would reach."""
    # A view may refuse to give its node once an optimiser has written to its base.
    tensors = [base if (base := base_of(each)) is not None and base.requires_grad else each for each in tensors]
    pending: set[Any] = {tensor.grad_fn for tensor in tensors}
    seen: set[Any] = {None}
    while pending := pending - seen:
        seen |= pending
        pending = {earlier for node in pending for earlier, _ in node.next_functions}
    leaves = [tensor for tensor in tensors if tensor.is_leaf and tensor.requires_grad]
    return {*map(id, leaves), *(id(node.variable) for node in seen if hasattr(node, "variable"))}


def renew_accumulators(leaves: list[Tensor]) -> None:
    """Makes autograd accumulate these tensors' gradients on the stream that next uses them.

    An earlier loss that the script still holds keeps the accumulating nodes alive, and with them the stream they were
    made on, which cannot join a recording and makes torch warn elsewhere. A tensor forgets its node when its type
    changes.
    """
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return  # The hooks that average gradients hang on those nodes.
    with torch.inference_mode(False):
        for leaf in leaves:
            if leaf.requires_grad and leaf.layout == torch.strided and type(leaf) in PLAIN_TENSORS:
                values = leaf.data
                leaf.data = values.new_empty(0, dtype=torch.float32 if leaf.dtype == torch.float64 else torch.float64)
                leaf.data = values
