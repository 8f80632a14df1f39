"""`gcnrt.compile`, and the backend that `torch.compile` knows as "gcnrt"."""

from collections.abc import Iterable
from typing import Any, TypeVar

import torch
from torch.nn import Module
from torch.utils.hooks import RemovableHandle

from gcnrt import _dynamo
from gcnrt._compat import COMPILED_CALL, call_uncompiled, has_global_hooks, own_hooks_around
from gcnrt.compiler.entrance import Backend, Entrance, own_copy
from gcnrt.compiler.log import Log, running
from gcnrt.modes import is_eager
from gcnrt.nn.fallback import ALL_HOOKS
from gcnrt.nn.reporting import is_message_passing
from gcnrt.nn.swapping import Excluded, accelerate, excluded_modules

Model = TypeVar("Model", bound=Module)

backend = Backend()


def compile(
    model: Model,
    exclude: Excluded | Iterable[Excluded] = (),
    strict: bool = False,
    inductor: bool = True,
    replay: bool = True,
) -> Model:
    """Compiles a whole model, in place, and returns it. Its parameters and the keys of its `state_dict` stay.

    Its layers become gcnrt's as in `accelerate`. Each call of the model is then traced: graph work, however it is
    written, becomes gcnrt's kernels, and Inductor fuses the rest. Where the trace breaks, Python runs and both sides
    are compiled. If compiling fails, that part runs as written, with one `CompileWarning`. `report` shows what came
    of it. A copy or a pickle of the model is accelerated, but not compiled.

    Args:
        model: any module. Those of its children that hold graph layers are compiled for calls of their own too, such
            as the encoder in `GAE.encode`.
        exclude: modules that run as written, named as in `accelerate`. The trace breaks at each.
        strict: raise where the trace would break, and if compiling fails.
        inductor: False leaves the dense rest to torch's own kernels, and starts several times sooner.
        replay: False launches each kernel on every call. Otherwise, on a GPU that would wait for the host, the forward
            and backward passes become CUDA graphs, which serve batches of any size and keep their memory between calls.

    Example:
        >>> model = gcnrt.compile(Net().cuda())
        >>> loss = model(batch)
        >>> print(gcnrt.report(model))
    """
    accelerate(model, exclude, strict=False)
    skipped = excluded_modules(model, exclude)
    for module in skipped:
        _dynamo.leave_out(module)
    holders = [each for each in model.children() if not is_message_passing(each) and _has_graph_layer(each)]
    for module in set[Module]([model, *holders]) - skipped:
        setattr(module, COMPILED_CALL, CompiledCall(module, Backend(inductor, replays=replay), strict))
    return model


def _has_graph_layer(module: Module) -> bool:
    return any(map(is_message_passing, module.modules()))


class CompiledCall:
    """What a compiled module's `__call__` runs."""

    _gcnrt_opaque = True  # Not part of the state that a captured step reads.

    def __init__(self, module: Module, backend: Backend, is_strict: bool) -> None:
        self._module, self._entrance = module, Entrance(own_copy(call_uncompiled), backend, is_strict)
        self.replays = backend.uses_inductor and backend.replays
        self._is_lazy = any(map(torch.nn.parameter.is_lazy, module.parameters()))
        self._hook_tables: list[Any] = []  # Those of PyG's that had a hook after so many had been made anywhere.
        self._hooks_made = -1

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles get None, also where a module's own `__getstate__` does not leave this out."""
        return type(None), ()

    @property
    def log(self) -> Log:
        return self._entrance.log

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not is_eager() or running.log is not None or has_global_hooks() or self._has_message_hooks():
            return call_uncompiled(self._module, *args, **kwargs)
        if self._is_lazy:  # The first call gives the parameters their shapes.
            result, self._is_lazy = call_uncompiled(self._module, *args, **kwargs), False
            return result
        with own_hooks_around(self._module, args):
            return self._entrance.call((self._module, *args), kwargs)

    def _has_message_hooks(self) -> bool:
        """PyG skips them while it is traced."""
        if self._hooks_made != RemovableHandle.next_id:
            self._hooks_made, layers = RemovableHandle.next_id, filter(is_message_passing, self._module.modules())
            self._hook_tables = [table for each in layers for name, _ in ALL_HOOKS if (table := vars(each)[name])]
        return any(self._hook_tables)
