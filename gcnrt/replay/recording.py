"""The CUDA graphs of one compiled graph at one capacity, and the addresses that they read and write."""

import functools
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import foreach_mul, increment_versions
from gcnrt._native import C
from gcnrt.replay import cuda
from gcnrt.replay.corners import corner
from gcnrt.replay.passes import Buffers, Passes, Unreplayable, address_of
from gcnrt.replay.plan import SHARES_MEMORY, Plan, Sizes
from gcnrt.replay.pools import Pool

_MOST_COPIED_BYTES = 512 << 20  # Of inputs and gradients, which a replay holds twice.


class Recording:
    """Making one changes nothing that a script can see. It owns none of its pool's memory, so others reuse that.

    Args:
        copied: the inputs that get a buffer. The others are read where they lie.
        lists: the edge lists of Graphs that stay, and then `capacity` is exact and `stamps` are those of the tensors
            that they were made of. Otherwise each replay builds its own.
    """

    def __init__(
        self,
        plan: Plan,
        pool: Pool,
        args: Sequence[Any],
        capacity: Sizes,
        copied: Collection[int],
        lists: Sequence[Tensor] | None,
    ) -> None:
        self._plan, self.pool, self.capacity, self.lists = plan, pool, capacity, lists
        self.steady = [at for at in plan.tensors if at not in copied]
        self._placements = C.placements([args[at] for at in self.steady])
        self.stamps = None if lists is None else plan.stamps_of(args)
        self._keeper = C.Keeper()
        with closing(self._keeper):
            self._record(args, copied, self._warm_up(args, copied))
        pool.recordings.add(self)

    def moved(self, args: Sequence[Any]) -> list[int]:
        """The inputs that it reads where they lay, and that are now elsewhere."""
        if (placements := C.placements([args[at] for at in self.steady])) == self._placements:
            return []
        return [at for at, new, old in zip(self.steady, placements, self._placements, strict=True) if new != old]

    def load(self, args: Sequence[Any], sizes: Sizes) -> bool:
        """Copies the arguments in, and builds the Graphs. Returns whether their indices are good, for one wait."""
        if self.lists is None or self._buffers.inputs:
            self._buffers.load(self._plan, self.capacity, args, sizes)
        if self._build is None:
            return True
        self._build()
        return not self._is_bad.item()

    def forward(self, args: Sequence[Any], shapes: Sequence[Any]) -> list[Tensor]:
        """Copies of the results that are tensors."""
        self._forward()
        for at in self._copied_back:
            args[at].copy_(corner(self._buffers.inputs[at], args[at].shape))
        increment_versions([args[at] for at in self._plan.written])  # Autograd relies on the counters to see a write.
        return [corner(each, shapes[at]).clone() for at, each in self.results.items()]

    def backward(self, args: Sequence[Any], given: Sequence[Tensor | None]) -> list[Tensor | None]:
        """Copies of the gradients of the `learned` inputs, from those of the `differentiable` results."""
        for buffer, gradient in zip(self._tangents, given, strict=True):
            buffer.zero_() if gradient is None else corner(buffer, gradient.shape).copy_(gradient)
        self._backward()
        real = self._gradients | {at: corner(self._gradients[at], args[at].shape) for at in self._padded_gradients}
        copies = dict(zip(real, foreach_mul([*real.values()], 1) if real else (), strict=True))  # In a launch or two.
        return [*map(copies.get, self.learned)]

    def _warm_up(self, args: Sequence[Any], copied: Collection[int]) -> list[Tensor]:
        """Loads every kernel and tunes every plan. Returns the differentiable results, without their memory."""
        plan, backend, device = self._plan, cuda.backend, self._plan.no_slack.device
        _check_inputs(plan, args, copied)
        with backend.side_stream(device), backend.same_draws(device):
            buffers = Buffers.allocate(plan, self.capacity, args, {*copied, *plan.written})
            buffers.load(plan, self.capacity, args, plan.sizes_of(args))
            C.set_warming_up(self.lists is not None)
            try:
                with closing(Passes(plan, self.capacity, args, buffers, self.lists)) as passes:
                    if self.lists is None:
                        passes.build()
                    passes.forward()
                    _check_results(passes, [*buffers.inputs.values(), *(args[at] for at in plan.tensors)], device)
                    if results := passes.differentiable():
                        passes.backward([*map(torch.zeros_like, results)])
                    if any(each is not None and each.layout != torch.strided for each in passes.gradients):
                        raise Unreplayable("a gradient is sparse")
                    return [torch.empty_like(each, device="meta") for each in results]
            finally:
                C.set_warming_up(False)

    def _record(self, args: Sequence[Any], copied: Collection[int], results: list[Tensor]) -> None:
        plan, device, unowned = self._plan, self._plan.no_slack.device, cuda.backend.unowned
        record = functools.partial(cuda.backend.record, device, pool=self.pool.handle)

        def allocate() -> tuple[Buffers, list[Tensor]]:
            tangents = [torch.empty_like(each, device=device) for each in results]
            return Buffers.allocate(plan, self.capacity, args, copied), tangents

        anchor, (buffers, tangents) = record(allocate)
        self.pool.anchor = self.pool.anchor or anchor
        with closing(Passes(plan, self.capacity, args, buffers, self.lists)) as passes:
            self._build: Callable[[], None] | None = None
            if self.lists is None and plan.edge_lists:
                self._build, _ = record(passes.build)
            self._forward, _ = record(passes.forward)
            if tangents:
                self._backward, _ = record(functools.partial(passes.backward, tangents))
            tensors = {at: each for at, each in enumerate(passes.results) if isinstance(each, Tensor)}
            self.results = {at: unowned(each) for at, each in tensors.items()}
            self.differentiable = [each.requires_grad for each in tensors.values()]
            self.learned = passes.learned if tangents else []
            self.saved = [at for at in self.steady if address_of(args[at]) in passes.saved]
            gradients = zip(self.learned, passes.gradients, strict=True)
            self._gradients = {at: unowned(each) for at, each in gradients if each is not None}
        self._buffers = Buffers({at: unowned(each) for at, each in buffers.inputs.items()}, unowned(buffers.numbers))
        self._tangents, self._is_bad = [*map(unowned, tangents)], self._buffers.numbers[-1]
        self._copied_back = [at for at in plan.written if at in copied]
        self._padded_gradients = [at for at in self._gradients if at in copied]


def _check_inputs(plan: Plan, args: Sequence[Any], copied: Collection[int]) -> None:
    addresses = [address_of(args[at]) for at in plan.tensors]
    if any(addresses.count(address_of(args[at])) > 1 for at in plan.written):
        raise Unreplayable("it writes to an input that shares memory with another")
    if sum(args[at].nbytes * ((at in copied) + args[at].requires_grad) for at in plan.tensors) > _MOST_COPIED_BYTES:
        raise Unreplayable("its inputs and gradients are too large to be worth copying")


def _check_results(passes: Passes, inputs: list[Tensor], device: torch.device) -> None:
    known = {*map(address_of, inputs)}
    addresses = [address_of(each) for each in passes.results if isinstance(each, Tensor) and each.numel()]
    if len({*addresses} - known) < len(addresses):
        raise Unreplayable(SHARES_MEMORY)
    if not cuda.backend.can_spare(device, sum(size for address, size in passes.saved.items() if address not in known)):
        raise Unreplayable("it would keep too much of the GPU's memory")
