"""Which functions and objects of C extensions can be vouched for. A clock, a file or a generator cannot."""

import functools
import gc
import struct
import threading
import types
from collections.abc import Iterator
from typing import Any

import torch

from gcnrt.state.libraries import home_of, is_stateful

_PURE = set(
    "builtins math cmath operator _operator itertools functools _functools collections _collections _abc _bisect "
    "_heapq _struct _weakref weakref re types typing _typing decimal numpy torch".split()
)
_EFFECTS = {"print", "input", "breakpoint", "eval", "exec", "globals", "__import__", "fromfile"}
_CHANGING = (Iterator, torch.Generator, torch.Event, torch.ScriptModule, torch.ScriptObject)
_CHANGING_BUILT_INS = (bytearray, memoryview, types.FrameType, types.CellType)
_VIEWS = tuple(map(type, ({}.keys(), {}.values(), {}.items())))
_PYBIND = "pybind11_builtins"
_POINTER_BYTES = struct.calcsize("P")
_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE

CachedFunction: Any = type(functools.cache(len))


def is_pure_function(function: types.BuiltinFunctionType) -> bool:
    """A method is as pure as the object that it is bound to, which is judged by itself."""
    home = function.__module__ or (
        function.__self__.__name__ if isinstance(function.__self__, types.ModuleType) else ""
    )
    return not home or (_is_pure(home) and function.__name__ not in _EFFECTS)


def is_pure_class(cls: type) -> bool:
    """Whether an instance that the code itself makes holds only what it is given."""
    return all(_is_pure(home_of(base)) for base in _native_bases(cls))


def is_checkable(cls: type) -> bool:
    """Whether a native instance is constant, but for its attributes."""
    is_constant = is_pure_class(cls) and not issubclass(cls, (*_CHANGING, *_CHANGING_BUILT_INS, *_VIEWS))
    return is_constant or issubclass(cls, threading.local)


def is_native(cls: type) -> bool:
    """Whether an instance holds more than attributes."""
    return bool(_native_bases(cls))


def is_immutable(cls: type) -> bool:
    """Whether the class's own members are fixed, as those of `dict` are."""
    return bool(cls.__flags__ & _IMMUTABLE_TYPE)


def cached_values(function: Any) -> list[Any]:
    """The keys and results in a `functools` cache, which only the garbage collector can list."""

    def is_link(value: Any) -> bool:
        return type(value) is dict and any(type(each).__name__ == "_lru_list_elem" for each in value.values())

    own = id(function.__wrapped__), id(vars(function))
    found = (each for each in gc.get_referents(function) if id(each) not in own)
    return [each for each in found if not isinstance(each, type) and not is_link(each)]


def slots_of(cls: type) -> dict[str, Any]:
    """The descriptors of an instance's `__slots__`."""
    members = (item for base in cls.__mro__ if "__slots__" in vars(base) for item in vars(base).items())
    return {name: member for name, member in members if isinstance(member, types.MemberDescriptorType)}


def _is_pure(home: str) -> bool:
    return home.partition(".")[0] in _PURE and not is_stateful(home, "")


@functools.lru_cache(maxsize=4096)
def _native_bases(cls: type) -> list[type]:
    """Those that add bytes to an instance which no attribute accounts for. `pickle` tells them in the same way."""

    def hidden_bytes(each: type) -> int:
        pointers = len(slots_of(each)) + (each.__dictoffset__ > 0) + (each.__weakrefoffset__ > 0)
        return each.__basicsize__ - object.__basicsize__ - pointers * _POINTER_BYTES

    bases = [base for base in cls.__mro__ if base.__base__ is not None and not issubclass(base, BaseException)]
    native = [base for base in bases if hidden_bytes(base) > max(hidden_bytes(base.__base__ or object), 0)]
    bound = [base for base in bases if home_of(base.__base__) == _PYBIND]  # They share one base, which has the bytes.
    return [base for base in native if home_of(base) != _PYBIND] + bound
