"""One replayed call, as a node of autograd's graph."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import keeps_graph
from gcnrt.ops.primitive import bare_apply
from gcnrt.replay import cuda
from gcnrt.replay.pools import Lease
from gcnrt.replay.recording import Recording


def replay(recording: Recording, lease: Lease, args: Sequence[Any], results: list[Any], checks_late: bool) -> list[Any]:
    """Once the recording is loaded. `results` has each tensor's shape, which the tensor replaces."""
    if recording.learned:
        tensors = _apply((recording, lease, args, results, checks_late), *[args[at] for at in recording.learned])
    else:
        with torch.no_grad():
            tensors = recording.forward(args, results)
        lease.end()
        if checks_late:
            cuda.backend.check_indices(cuda.backend.mark())
    for at, tensor in zip(recording.results, tensors, strict=True):
        results[at] = tensor
    return results


class ReplayedFunction(torch.autograd.Function):
    """It holds the lease, so the pool is free again as soon as autograd drops the node."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], *learned: Tensor) -> tuple[Tensor, ...]:
        recording, ctx.lease, args, shapes, checks_late = call
        results = recording.forward(args, shapes)
        ctx.recording, ctx.args, ctx.mark = recording, args, cuda.backend.mark() if checks_late else None
        ctx.save_for_backward(*[args[at] for at in recording.saved])  # So that autograd notices a write to one.
        ctx.mark_non_differentiable(
            *[y for y, learns in zip(results, recording.differentiable, strict=True) if not learns]
        )
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *given: Tensor | None) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        _, recording, args = ctx.saved_tensors, ctx.recording, ctx.args
        if args is None:
            raise RuntimeError("Trying to backward through the graph a second time. Pass retain_graph=True the first")
        if not set(recording.moved(args)).isdisjoint(recording.saved):
            raise RuntimeError(
                "a tensor that a compiled model read was given other memory before the backward pass. "
                "Write to it in place afterwards, or pass replay=False to gcnrt.compile"
            )
        with torch.no_grad():
            wanted = [each for each, learns in zip(given, recording.differentiable, strict=True) if learns]
            gradients = recording.backward(args, wanted)
        if not keeps_graph():
            ctx.args = None
            ctx.lease.end()
        if ctx.mark is not None:  # The GPU has the backward pass to do meanwhile.
            cuda.backend.check_indices(ctx.mark)
        if torch.is_grad_enabled():
            gradients = [each if each is None else _Once.apply(each, args[recording.learned[0]]) for each in gradients]
        return None, *gradients


class _Once(torch.autograd.Function):
    """A gradient under `create_graph`, which must not pass for a constant."""

    @staticmethod
    def forward(ctx: Any, gradient: Tensor, learned: Tensor) -> Tensor:
        return gradient.detach()

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> Any:
        raise RuntimeError("Inductor's code does not support double backward. Pass inductor=False to gcnrt.compile")


_apply = bare_apply(ReplayedFunction)
