"""One CUDA graph of a step, with everything that it points to."""

import functools
import threading
from collections.abc import Callable
from typing import Any

from torch import Tensor

from gcnrt._compat import increment_versions
from gcnrt._native import C
from gcnrt.graph.identity import stamps_of, witnessing
from gcnrt.recording import verdict
from gcnrt.recording.arguments import Aliasing, Call, Inputs
from gcnrt.recording.gradients import Gradients, renew_accumulators
from gcnrt.recording.guards import Cast, Guards
from gcnrt.recording.memory import Memory
from gcnrt.recording.nests import map_tensors
from gcnrt.recording.watch import Unrecordable, Watch
from gcnrt.replay.corners import corner
from gcnrt.replay.cuda import Cuda


class Recording:
    """Making one runs the step's Python, but none of its GPU work. If that raises, the Python's effects are undone.

    Args:
        changing: edges, weights and the like from which each replay is to build its graphs afresh.
        copies_gradients: for a script that keeps them.
    """

    def __init__(
        self,
        step: Callable[..., Any],
        call: Call,
        inputs: Inputs,
        cast: Cast,
        watch: Watch,
        backend: Cuda,
        changing: Memory,
        copies_gradients: bool,
    ) -> None:
        thread = threading.get_ident()  # It may trace the step before the recording begins.
        flags, tracking = [(module, module.training) for module in cast.modules], watch.tracking

        def is_constant(tensor: Tensor) -> bool:
            return not changing.overlaps(tensor) and not tracking.written.overlaps(tensor)

        def is_recording() -> bool:
            return threading.get_ident() == thread or backend.is_recording()

        renew_accumulators(cast.leaves)
        self._inputs, self.gradients, self._keeper = inputs, Gradients(cast.leaves, copies_gradients), C.Keeper()
        try:
            with witnessing(is_recording, is_constant, tracking.writes_to) as witness:
                run = self._work_of(step, call, cast, watch)
                self._launch, self._outputs = backend.record(
                    cast.device, lambda: map_tensors(run(), Tensor.detach, copies=True)
                )
            verdict.judge(watch, self._outputs)
            if watch.fallback_reason is not None:
                raise Unrecordable
            self._flags = [(module, module.training) for module, before in flags if module.training != before]
        except BaseException:
            self.gradients.undo()
            watch.walk.undo()
            raise
        finally:
            self._keeper.close()
            renew_accumulators(cast.leaves)
            for module, flag in flags:
                module.training = flag
        self.gradients.finish(tracking)
        outsiders = [tensor for tensor, _ in tracking.outsiders()]
        self._aliasing = Aliasing(inputs.buffers, outsiders, tracking.written)
        # Aliases, which share a version counter but let the tensor itself die.
        self._written = [tensor.detach() for tensor in outsiders if tracking.written.overlaps(tensor)]
        self._kept = witness.values
        self._constants, self._stamps = [each for each, _ in witness.tensors], [each for _, each in witness.tensors]
        steady = [tensor for position, tensor in enumerate(call.tensors) if position not in inputs.buffers]
        self.guards = Guards(watch, [*outsiders, *steady])

    def serves(self, call: Call) -> bool:
        """Otherwise this one call runs plainly."""
        if call.offer is not None and not all(self._guards_at(*call.offer.sizes)):
            return False
        return not (call.tensors and self._aliasing.spoils(call))

    def stale_constants(self) -> list[Tensor]:
        """The edges, weights, types and masks that no longer hold what it was built on. This waits for the GPU."""
        if not self._constants or (stamps := [*stamps_of(self._constants)]) == self._stamps:
            return []
        return [tensor for tensor, new, old in zip(self._constants, stamps, self._stamps, strict=True) if new != old]

    def replay(self, call: Call) -> Any:
        """Does one step on the arguments that `Inputs.load` was last given."""
        self._launch()
        increment_versions(self._written)  # Autograd relies on the counters to see a write.
        self.gradients.after_replay()
        for module, flag in self._flags:
            module.training = flag
        for position in self._aliasing.written:  # What the step did to its arguments reaches the caller's tensors.
            call.tensors[position].copy_(self._inputs.buffers[position])
        if call.offer is None:
            return map_tensors(self._outputs, Tensor.clone, copies=True)
        call.offer.capacities.is_replayed, shapes = True, iter(self._shapes_at(*call.offer.sizes))
        return map_tensors(self._outputs, lambda each: corner(each, next(shapes)).clone(), copies=True)

    def _work_of(self, step: Callable[..., Any], call: Call, cast: Cast, watch: Watch) -> Callable[[], Any]:
        """The step itself, or for a loader's batch its padded operators."""
        args, kwargs = call.reading_from(self._inputs.buffers)
        if (offer := call.offer) is None or self._inputs.padded is None:
            return functools.partial(watch.run, step, args, kwargs)
        from gcnrt.recording.batches.tracing import TracedStep  # It imports the compiler, which a loader need not.

        def run(batch: Any) -> Any:
            swap = {id(offer.batch): batch}.get
            return step(*[swap(id(v), v) for v in args], **{k: swap(id(v), v) for k, v in kwargs.items()})

        traced = TracedStep(run, offer, self._inputs.padded, watch, cast.leaves)
        self._guards_at, self._shapes_at = traced.step.guards_at, traced.step.shapes_at
        return traced
