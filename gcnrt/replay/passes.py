"""The work of one call on buffers of a fixed size, in the three parts that are recorded."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gcnrt._compat import no_autocast
from gcnrt._native import C
from gcnrt.graph import Graph, edge_list
from gcnrt.replay.plan import Plan, Sizes

_pad_edges = torch.ops.gcnrt_replay.pad_edges.default


class Unreplayable(Exception):
    """It holds the reason, as a clause."""


class Buffers(NamedTuple):
    """Where a call's arguments are copied. What lies beyond the real values is never set."""

    inputs: dict[int, Tensor]
    numbers: Tensor  # The slack, the real counts of each edge list, and whether an index is bad.

    @staticmethod
    def allocate(plan: Plan, capacity: Sizes, args: Sequence[Any], copied: Collection[int]) -> "Buffers":
        layouts, device = plan.inputs_at(*capacity), plan.no_slack.device
        inputs = {at: torch.empty_strided(*layouts[at], dtype=args[at].dtype, device=device) for at in copied}
        if any(map(_overlaps_itself, inputs.values())):
            raise Unreplayable("an input that changes is an expanded tensor, or another view that no buffer can hold")
        return Buffers(inputs, plan.no_slack.new_empty(1 + len(plan.no_slack) + 3 * len(plan.edge_lists)))

    def load(self, plan: Plan, capacity: Sizes, args: Sequence[Any], sizes: Sizes) -> None:
        slack = [*map(int.__sub__, capacity, sizes)] or [0]
        counts = [count for each in plan.counts_at(*sizes) for count in each]
        C.load_buffers([args[at] for at in self.inputs], [*self.inputs.values()], [*slack, *counts, 0], self.numbers)


class Passes:
    """`lists` are the edge lists of Graphs that stay. Without them, `build` makes Graphs of the padded inputs."""

    def __init__(
        self, plan: Plan, capacity: Sizes, args: Sequence[Any], buffers: Buffers, lists: Sequence[Tensor] | None
    ) -> None:
        self._plan, self._capacity, self._numbers, self._lists = plan, capacity, buffers.numbers, lists or ()
        self._slack = plan.no_slack if lists is not None else buffers.numbers[: len(plan.no_slack)]
        self._args = [*plan.inputs_at(*capacity)]
        for at in plan.tensors:  # Leaves of our own have no hooks, and no accumulator on another stream.
            self._args[at] = buffers.inputs.get(at, args[at]).detach().requires_grad_(args[at].requires_grad)
        self.learned = [at for at in plan.tensors if args[at].requires_grad]
        self.results: list[Any] = []
        self.gradients: Sequence[Tensor | None] = ()
        self.saved: dict[int, int] = {}  # The bytes of each storage that the backward pass reads, by its address.

    def build(self) -> None:
        plan, real = self._plan, self._numbers[len(self._slack) : -1].view(-1, 3)
        edges, counts = plan.make_edges(self._args, self._capacity, self._slack), plan.counts_at(*self._capacity)
        self._lists = [
            edge_list(Graph(_pad_edges(raw, *nodes, each.flip, *each.wraps, own, self._numbers[-1:]), tuple(nodes)))
            for raw, each, (*nodes, _), own in zip(edges, plan.edge_lists, counts, real, strict=True)
        ]

    def forward(self) -> None:
        with torch.autograd.graph.saved_tensors_hooks(self._note_saved, lambda saved: saved):
            *self.results, _ = self._plan.compiled(*self._args, *self._lists, self._slack)

    def differentiable(self) -> list[Tensor]:
        return [each for each in self.results if isinstance(each, Tensor) and each.requires_grad]

    def backward(self, tangents: Sequence[Tensor]) -> None:
        """What was saved stays whole, so that it may be replayed twice."""
        leaves = [self._args[at] for at in self.learned]
        with torch.autograd.set_multithreading_enabled(False), no_autocast():
            self.gradients = torch.autograd.grad(self.differentiable(), leaves, tangents, True, allow_unused=True)

    def close(self) -> None:
        """The hook on what was saved refers to this object, which the collector would not see."""
        self.results, self.gradients, self._args, self._lists = [], (), [], ()

    def _note_saved(self, tensor: Tensor) -> Tensor:
        self.saved[address_of(tensor)] = tensor.untyped_storage().nbytes()
        return tensor.detach()


def address_of(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _overlaps_itself(tensor: Tensor) -> bool:
    end = 1
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride < end:
            return True
        end += stride * max(size - 1, 0)
    return False
