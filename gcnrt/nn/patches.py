"""Notices what a script has replaced in PyG's own classes and modules, which the kernels would otherwise ignore."""

import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from gcnrt import utils

_STAGES = ("forward", "edge_update", "message", "aggregate", "message_and_aggregate")


def unpatched(function: Any) -> Any:
    """The function if it is a library's own, or else None. A patch may be older than gcnrt's import."""
    home = function.__globals__.get("__name__", "") if isinstance(function, FunctionType) else ""
    return function if home.startswith(("torch_geometric.", "gcnrt.")) else None


def renamed(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """A copy of a method. TorchScript knows methods by their own names, and cannot follow `super()`."""
    copy = FunctionType(function.__code__, function.__globals__, name, function.__defaults__, function.__closure__)
    copy.__annotations__, copy.__kwdefaults__ = function.__annotations__, function.__kwdefaults__
    return copy


class PygCode:
    """One of PyG's layers as it was written: its `forward`, and the functions that it calls, such as `gcn_norm`."""

    def __init__(self, cls: type[Any]) -> None:
        self.cls, self.forward, self._module = cls, unpatched(cls.forward), sys.modules[cls.__module__]
        methods = filter(None, (unpatched(vars(cls).get(stage)) for stage in _STAGES))
        called = {name: vars(self._module).get(name) for method in methods for name in method.__code__.co_names}
        self._functions = tuple(  # `gcnrt.install` may put ours in their place.
            (name, unpatched(function), vars(utils).get(name, unpatched(function)))
            for name, function in called.items()
            if callable(function) and not isinstance(function, type)
        )

    def patched(self) -> str | None:
        """The name of something that has been replaced."""
        if self.cls.forward is not self.forward:
            return f"{self.cls.__name__}.forward"
        for name, theirs, ours in self._functions:
            function = getattr(self._module, name)
            if function is not theirs and function is not ours:
                return name
        return None


class PygForward:
    """On a layer, PyG's `forward` as it is now. On its class, where TorchScript looks, a copy of it."""

    def __init__(self, code: PygCode, signature: inspect.Signature) -> None:
        self._code, self._signature = code, signature

    def __get__(self, layer: Any, owner: type[Any]) -> Callable[..., Any]:
        forward = self._code.cls.forward
        if layer is None:
            return renamed(forward, "_pyg_forward") if isinstance(forward, FunctionType) else forward
        # torch.compile cannot trace the making of a bound method.
        return functools.partial(forward if forward is self._code.forward else self._call_patch, layer)

    def _call_patch(self, layer: Any, *args: Any, **kwargs: Any) -> Any:
        """It may name the arguments otherwise, and lack those that the script never passes."""
        call = self._signature.bind(layer, *args, **kwargs)
        call.arguments = {name: value for name, value in call.arguments.items() if value is not None}
        return self._code.cls.forward(*call.args, **call.kwargs)
