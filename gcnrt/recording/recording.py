"""One CUDA graph of a step, with everything that it points to."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.graph.identity import witnessing
from gcnrt.recording.arguments import Call, Inputs
from gcnrt.recording.backend import Cuda
from gcnrt.recording.bindings import Bindings
from gcnrt.recording.gradients import Gradients, renew_accumulators
from gcnrt.recording.guards import Cast, Guards
from gcnrt.recording.nests import map_tensors
from gcnrt.recording.sightings import version_of
from gcnrt.recording.watch import Unrecordable, Watch


class Recording:
    """Making one runs the step's Python, but none of its GPU work. If that raises, the Python's effects are undone."""

    def __init__(
        self,
        step: Callable[..., Any],
        call: Call,
        inputs: Inputs,
        cast: Cast,
        bindings: Bindings,
        watch: Watch,
        backend: Cuda,
        is_constant: Callable[[Tensor], bool],
    ) -> None:
        args, kwargs = call.reading_from(inputs.buffers)
        if inputs.padded is not None and call.offer is not None:
            step = inputs.padded.audited(step, call.batch, call.offer.source, watch)
        versions, flags = inputs.versions(), [(module, module.training) for module in cast.modules]
        stateful = [(each, set(each.state)) for each in cast.optimizers]
        renew_accumulators(cast.leaves)
        self._inputs, self._gradients, self._keeper = inputs, Gradients(cast.leaves), C.Keeper()
        try:
            with witnessing(backend.is_recording, is_constant, version_of) as witness:
                self._launch, self._outputs = backend.record(
                    cast.device, lambda: map_tensors(watch.run(step, args, kwargs), Tensor.detach)
                )
            if watch.obstacle is not None:
                raise Unrecordable
        except BaseException:
            self._gradients.undo()
            bindings.restore()
            for optimizer, parameters in stateful:
                for parameter in set(optimizer.state) - parameters:
                    del optimizer.state[parameter]
            raise
        finally:
            self._keeper.close()
            renew_accumulators(cast.leaves)  # A loss that the step stored would tie plain calls to the side stream.
        self._gradients.finish(watch.sightings)
        self._flags = [(module, module.training) for module, before in flags if module.training != before]
        self._written_arguments = inputs.written_since(versions)
        # Aliases, which share a version counter but let the tensor itself die. Fused optimisers count no writes.
        stepped = [leaf for each in watch.optimizers for group in each.param_groups for leaf in group["params"]]
        written = [tensor for tensor, sighting in watch.sightings.outsiders() if sighting.is_written()]
        self._written = [tensor.detach() for tensor in {id(each): each for each in stepped + written}.values()]
        self._constants = witness.values, witness.tensors, watch.indices_used
        self.guards = Guards(watch, bindings.unchanged(), [(each, version_of(each)) for each, _ in witness.tensors])

    def replay(self, call: Call) -> Any:
        """Does one step on the arguments that `Inputs.load` was last given."""
        self._gradients.before_replay()
        self._launch()
        torch._C._increment_version(self._written)  # Caches and autograd rely on the counters to see a write.
        self._gradients.after_replay()
        for module, flag in self._flags:
            module.training = flag
        if self._written_arguments:
            self._inputs.write_back(call, self._written_arguments)
        if (padded := self._inputs.padded) is not None and (offer := call.offer) is not None:
            return map_tensors(self._outputs, lambda tensor: padded.trimmed(tensor, offer.source).clone())
        return map_tensors(self._outputs, Tensor.clone)
