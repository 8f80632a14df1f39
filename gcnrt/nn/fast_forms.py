"""What `gcnrt.nn` gives for a class of PyG's that has no file here."""

import functools
import sys
from typing import Any

from torch.nn import Module

from gcnrt.nn.compiled import compiled_class
from gcnrt.nn.layer import Layer
from gcnrt.nn.namesakes import namesake_of, plain_class
from gcnrt.nn.pyg import MessagePassing
from gcnrt.nn.reporting import replacement_for


def fast_form(value: Any) -> Any:
    """For a layer, or a model made of layers, a namesake whose instances are accelerated. Anything else as it is."""
    if not _is_pygs(value) or plain_class(value) is not value:
        return value
    if replacement_for(value) is not None:
        return Layer.replacements.get(value, value)
    if issubclass(value, MessagePassing):
        return compiled_class(value)
    return _holder_class(value) if _may_hold_layers(value) else value


def _is_pygs(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Module) and value.__module__.startswith("torch_geometric.")


@functools.cache
def _may_hold_layers(cls: type) -> bool:
    """Whether the file of this class, or of one of its bases, names a layer or has imported a class that holds one."""
    homes = {base.__module__ for base in cls.__mro__ if _is_pygs(base)}
    named = [each for home in homes for each in vars(sys.modules[home]).values() if isinstance(each, type)]
    imported = [each for each in named if _is_pygs(each) and each.__module__ not in homes]
    return any(issubclass(each, MessagePassing) for each in named) or any(map(_may_hold_layers, imported))


@functools.cache
def _holder_class(cls: type) -> type:
    def __reduce_ex__(self: Any, protocol: int) -> tuple[Any, ...]:
        return new_holder, (cls,), self.__getstate__()

    return namesake_of(cls, (cls,), __reduce_ex__=__reduce_ex__)


def new_holder(cls: type) -> Any:
    """An empty model of this class's namesake. Pickles name this function, so it must stay where it is."""
    return object.__new__(_holder_class(cls))
