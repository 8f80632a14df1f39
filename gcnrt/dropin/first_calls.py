"""Finds a program's models, and accelerates each when it is first called.

torch runs a module's COMPILED_CALL if it has one. `Module` itself is given one, and each module that has been met gets
its own, usually None. So later calls cost nothing, and a copy, which lacks that attribute, is met afresh.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from torch.nn import Module
from torch.nn.parallel import DistributedDataParallel

from gcnrt._compat import COMPILED_CALL, REPLICATE, UNSCRIPTED_ATTRIBUTES, call_uncompiled
from gcnrt.modes import is_eager
from gcnrt.nn import accelerate

observers: list[Callable[[Module], None]] = []  # They hear of each model, and may give it a COMPILED_CALL.
_replicate = getattr(Module, REPLICATE)
UNSCRIPTED_ATTRIBUTES.append(COMPILED_CALL)  # For good, since modules keep theirs.


@contextmanager
def accelerating() -> Iterator[None]:
    with mock.patch.object(Module, COMPILED_CALL, _first_call), mock.patch.object(Module, REPLICATE, _replica):
        yield


def _first_call(module: Module, /, *args: Any, **kwargs: Any) -> Any:
    if is_eager():
        _meet(module)
        if (call := vars(module)[COMPILED_CALL]) is not None:
            return call(*args, **kwargs)
    return call_uncompiled(module, *args, **kwargs)


def _meet(model: Module) -> None:
    if isinstance(model, DistributedDataParallel):  # The model is the module inside.
        vars(model)[COMPILED_CALL] = None
        return
    accelerate(model)
    for module in model.modules():
        vars(module).setdefault(COMPILED_CALL, None)
    for observer in observers:
        observer(model)


def _replica(module: Module) -> Module:
    """With the original's COMPILED_CALL, one of DataParallel's replicas would call the original."""
    replica = _replicate(module)
    vars(replica)[COMPILED_CALL] = None
    return replica
