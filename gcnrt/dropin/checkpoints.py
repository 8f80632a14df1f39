"""Has whole models pickled as PyG's classes, so that they load without gcnrt, and become gcnrt's again on loading."""

import copyreg
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from torch.fx import GraphModule
from torch.nn import Module

from gcnrt._pyg import inspector_for
from gcnrt.dropin.names import Replacement
from gcnrt.nn.compiled import STATE, Compiled
from gcnrt.nn.joining import with_relations_apart
from gcnrt.nn.namesakes import plain_class
from gcnrt.nn.normalized import NormalizingLayer
from gcnrt.nn.reporting import is_message_passing
from gcnrt.nn.swapping import Swapped, swap

# What protocol 1 makes objects with. `torch.load(weights_only=True)` can be told to allow it, unlike `object.__new__`.
_RECONSTRUCT = copyreg._reconstructor  # type: ignore[attr-defined]


@contextmanager
def as_pyg_writes_them(replacements: set[Replacement]) -> Iterator[None]:
    """Copies take the same way, and so keep their classes."""
    ours_for = {theirs: ours for _, theirs, ours in replacements if _has_pygs_state(ours)}
    theirs_for, set_state = {ours: theirs for theirs, ours in ours_for.items()}, Module.__setstate__

    def reduce(module: Module, protocol: int) -> Any:
        cls = theirs_for.get(type(module)) or plain_class(type(module))
        if cls is not type(module):
            return _RECONSTRUCT, (cls, object, None), _plain_state(module, cls, module.__getstate__())
        module = with_relations_apart(module) if isinstance(module, GraphModule) else module
        reduced = super(Module, module).__reduce_ex__(protocol)
        if isinstance(module, NormalizingLayer):  # A subclass of the user's.
            return *reduced[:2], _plain_state(module, cls, reduced[2])
        return reduced

    def restore(module: Module, state: Any) -> None:
        set_state(module, state)
        if is_message_passing(module):
            swap(module)
        elif type(module) in ours_for:
            module.__class__ = ours_for[type(module)]

    with ExitStack() as stack:
        for cls in Module, Compiled, Swapped, *(each for each in theirs_for if "__reduce_ex__" in vars(each)):
            stack.enter_context(mock.patch.object(cls, "__reduce_ex__", reduce))
        stack.enter_context(mock.patch.object(Module, "__setstate__", restore))
        yield


def _has_pygs_state(value: Any) -> bool:
    """A model with a `__getstate__` of its own holds what PyG's class could not use, and is pickled as itself."""
    return isinstance(value, type) and issubclass(value, Module) and "__getstate__" not in vars(value)


def _plain_state(module: Module, cls: type, state: Any) -> Any:
    """Without what names gcnrt: a cached Graph, compiled messages, and the class that PyG's inspector notes."""
    if not is_message_passing(module) or not isinstance(state, dict):
        return state
    twin = object.__new__(type(module))
    vars(twin).update({name: value for name, value in state.items() if name != STATE})
    if isinstance(twin, NormalizingLayer):
        twin.__prepare_scriptable__()
    return vars(twin) | {"inspector": inspector_for(cls, state["inspector"])}
