"""Gives a layer a subclass of its own class, whose `propagate` tries compiled code first."""

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any

import torch

from gcnrt._pyg import GENERATED_PROPAGATE, KeepsPropagate
from gcnrt.modes import is_eager
from gcnrt.nn import fallback
from gcnrt.nn.namesakes import namesake_of

STATE = "_gcnrt_state"  # A layer's attribute. It is never saved or copied.


def propagate(self: Any, edge_index: Any, *args: Any, **kwargs: Any) -> Any:
    if not is_eager():
        return self._plain_class.propagate(self, edge_index, *args, **kwargs)
    if STATE not in self.__dict__:
        from gcnrt.nn.compiled.state import State  # It imports Dynamo.

        self.__dict__.setdefault(STATE, State())
    return self.__dict__[STATE].propagate(self, edge_index, *args, **kwargs)


def last_call(layer: Any) -> Any:
    """The Account of the layer's last `propagate`, or why that ran PyG's code, or None."""
    return layer.__dict__[STATE].last if STATE in layer.__dict__ else None


class _Propagate:
    """Ours on a layer, and PyG's on its class, which is where TorchScript looks."""

    def __get__(self, layer: Any, cls: Any) -> Callable[..., Any]:
        if layer is None:
            return cls._plain_class.propagate
        # torch.compile cannot trace the making of a bound method.
        return (functools.partial if torch.compiler.is_compiling() else MethodType)(propagate, layer)


class Compiled(KeepsPropagate):
    """The first base of a compiled layer's class. The second is `_plain_class`, which the layer had before."""

    propagate = _Propagate()

    def __reduce_ex__(self: Any, protocol: Any) -> tuple[Any, ...]:
        state = {name: value for name, value in self.__getstate__().items() if name != STATE}
        return new_compiled, (self._plain_class,), state


def compile_layer(layer: Any) -> None:
    """Changes the layer's class. Nothing is traced until it is called."""
    cls: type = type(layer)
    layer.__class__ = compiled_class(cls)
    is_unmodified = not layer.explain and layer.decomposed_layers == 1
    own = vars(layer).get("propagate")
    if is_unmodified and fallback.is_stock(own, "propagate"):  # Left by an earlier explanation.
        del vars(layer)["propagate"]


@functools.cache
def compiled_class(cls: type) -> type:
    return namesake_of(cls, (Compiled, cls), **{GENERATED_PROPAGATE: propagate})


def new_compiled(cls: type) -> Any:
    """An empty compiled layer of a class. Pickles name this function, so it must stay where it is."""
    return object.__new__(compiled_class(cls))
