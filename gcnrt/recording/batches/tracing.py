"""Runs a step's Python on a symbolic batch, and gives the padded work that is to be recorded in its place."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gcnrt._compat import FakeTensor
from gcnrt._pyg import notes_on, replace_notes, storage_of, values_of
from gcnrt.compiler.steps import PaddedStep, Tracer, Unpaddable
from gcnrt.compiler.steps.tracer import WRITES_TO_BATCH
from gcnrt.compiler.traceable import CELLS
from gcnrt.ops import pooling
from gcnrt.recording.batches.buffers import PaddedBuffers
from gcnrt.recording.batches.offers import Offer
from gcnrt.recording.batches.withheld import Withheld
from gcnrt.recording.fallback import FallbackReason, here
from gcnrt.recording.nests import describe, map_tensors, tensors_in
from gcnrt.recording.watch import Unrecordable, Watch

_SET_DATA = Tensor.data.__set__  # type: ignore[attr-defined]
_READS_WITHHELD = "reads an attribute of the batch that is no tensor, which a replay would not. Read it outside"
_ASKS_TYPE = "asks whether a value is an int or exactly a Tensor, as a traced size or tensor is not. Ask outside"
_BRANCHES = "goes another way at other numbers of nodes or edges, which a replay pads. Decide that outside the step"


class TracedStep:
    """Making one does none of its work. `leaves` are those whose gradients the caller restores and lends."""

    def __init__(
        self, run: Callable[[Any], Any], offer: Offer, buffers: PaddedBuffers, watch: Watch, leaves: list[Tensor]
    ) -> None:
        self._watch, self._capacity, self._slack = watch, offer.capacity, buffers.slack
        tracer = Tracer(dict(zip(("nodes", "edges"), offer.sizes, strict=True)), buffers.slack.device)
        torch.clear_autocast_cache()  # It may hold real casts now, and fake ones afterwards.
        try:
            self._result = self._trace(run, offer, buffers, tracer)
            self._learned = [leaf for leaf in leaves if type(leaf.grad) is FakeTensor]
            gradients: list[Any] = [leaf.grad for leaf in self._learned]
            self.step = PaddedStep(tracer, [*tensors_in(self._result), *gradients])
        except Unpaddable as error:
            self._refuse(error.problem, error.line)
        finally:
            torch.clear_autocast_cache()
            strays = _clear_fake_gradients({*tracer.inputs.values()} - {*leaves})
        if strays or not all(self.step.guards_at(*offer.capacity)):
            self._refuse(_BRANCHES, None)
        self.step.autotune(offer.capacity)
        for tensor in self.step.read:
            watch.tracking.note_operand(tensor)
        for tensor in self.step.written:
            watch.tracking.note_write(tensor)

    def __call__(self) -> Any:
        values = iter(self.step.run(self._capacity, self._slack))
        result = map_tensors(self._result, lambda _: next(values))
        for leaf, gradient in zip(self._learned, values, strict=True):
            leaf.grad = gradient
        return result

    def _trace(self, run: Callable[[Any], Any], offer: Offer, buffers: PaddedBuffers, tracer: Tracer) -> Any:
        batch, withheld = copy.copy(offer.batch), Withheld(lambda: self._refuse(_READS_WITHHELD, here()))
        replace_notes(storage := storage_of(batch), withheld)
        fakes = map(tracer.given, buffers.tensors, offer.shapes_at(tracer.sizes))
        values = values_of(storage)
        values |= dict.fromkeys(values, withheld) | dict(zip(offer.tensors, fakes, strict=True))
        if "num_nodes" in values:
            values["num_nodes"] = tracer.sizes[0]

        def state() -> list[Any]:
            return [(name, id(value)) for name, value in (notes_on(storage) | values_of(storage)).items()]

        def traced() -> Any:
            with tracer.tracing(), _Forms(tracer, values["batch"], offer.known_graphs):
                return run(batch)

        before, result = state(), self._watch.run(traced, (), {})
        describe(result, lambda leaf: self._refuse(_READS_WITHHELD, None) if leaf is withheld else None)
        if state() != before:
            raise Unpaddable(WRITES_TO_BATCH)
        for line, names in self._watch.walk.users_lines.items():
            asks_for_int = "int" in names.globals and not names.globals.isdisjoint(("isinstance", "type"))
            if asks_for_int or ("type" in names.globals and "Tensor" in names.globals | names.attributes):
                raise Unpaddable(_ASKS_TYPE, line)
        return result

    def _refuse(self, problem: str, line: Any) -> NoReturn:
        self._watch.note(FallbackReason(problem, line))
        raise Unrecordable from None


class _Forms(TorchFunctionMode):
    """For functions that cannot be traced as they are. `graphs` is the largest of the `ids` plus one, if known."""

    def __init__(self, tracer: Tracer, ids: Tensor, graphs: int | None) -> None:
        super().__init__()
        self._tracer, self._ids, self._graphs = tracer, ids, graphs

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func == _SET_DATA:
            return self._tracer.assign(*args)
        if func is pooling.pool and args[1] is self._ids and args[2] is None and self._graphs is not None:
            ids = torch.where(self._ids.max() == self._graphs - 1, self._ids, -1)  # An unseen write raises IndexError.
            args = args[0], ids, self._graphs, args[3]
        return CELLS.get(func, func)(*args, **(kwargs or {}))


def _clear_fake_gradients(tensors: Iterable[Tensor]) -> bool:
    """Returns whether there were any."""
    holders = [each for each in tensors if each.is_leaf and type(each.grad) is FakeTensor]
    for each in holders:
        each.grad = None
    return bool(holders)
