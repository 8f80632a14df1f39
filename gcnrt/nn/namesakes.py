"""Classes that stand for a class of PyG's or the user's, and whose instances are accelerated as they are made."""

import abc
import copy
import copyreg
import inspect
from typing import Any

import gcnrt

PLAIN_CLASS = "_plain_class"  # A namesake's attribute: the class that it stands for.


def plain_class(cls: type) -> type:
    """The class that it stands for, or else itself."""
    return vars(cls).get(PLAIN_CLASS, cls)


def _original(cls: type) -> type:
    return vars(cls).get("_replaced_class") or plain_class(cls)


class _Mro(tuple[type, ...]):
    """Dynamo follows `super()` with `index`, which must not take a stand-in for its original."""

    def index(self, cls: Any, *_: Any) -> int:
        return [*map(id, self)].index(id(cls))


class StandIn(abc.ABCMeta):
    """The metaclass of what a module's class is changed to, so that `type(module) == Original` stays true.

    It keeps its own hash, because torch and PyG must not find one class's code under the other's in their tables.
    It is an ABCMeta only so that a subclass may also be an ABC.
    """

    __hash__ = type.__hash__
    # ABCMeta's would ask the subclasses too, and a Namesake among those claims what is not yet accelerated.
    __instancecheck__, __subclasscheck__ = type.__instancecheck__, type.__subclasscheck__

    def __eq__(cls, other: object) -> bool:
        return isinstance(other, type) and _original(cls) is _original(other)

    @property  # type: ignore[misc]
    def __mro__(cls) -> tuple[type, ...]:
        return _Mro(vars(type)["__mro__"].__get__(cls))


class Namesake(StandIn):
    """The metaclass of a subclass that passes for its base, in `isinstance` and in a list of bases too.

    A user's subclass thus derives from the plain class, as PyG's code generation needs, and keeps this metaclass.
    """

    def __new__(cls, name: str, bases: tuple[type, ...], names: dict[str, Any], **keywords: Any) -> "Namesake":
        return super().__new__(cls, name, tuple(map(plain_class, bases)), names, **keywords)

    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        if (plain := plain_class(cls)) is cls:
            return gcnrt.accelerate(super().__call__(*args, **kwargs))
        module = gcnrt.accelerate(plain(*args, **kwargs))
        if type(module) is plain:  # It is no layer, but holds some.
            module.__class__ = cls
        return module

    def __instancecheck__(cls, instance: Any) -> bool:
        return cls.__subclasscheck__(type(instance))

    def __subclasscheck__(cls, subclass: type) -> bool:
        return type.__subclasscheck__(plain_class(cls), subclass)

    @property
    def __signature__(cls) -> inspect.Signature:
        constructor = inspect.signature(cls.__init__)  # type: ignore[misc]
        return constructor.replace(parameters=[*constructor.parameters.values()][1:])


def _reduce_class(cls: type) -> Any:
    """Its name leads to the plain class, so that is what a pickle holds. A class is its own copy."""
    return cls.__qualname__ if plain_class(cls) is cls else (copy.copy, (plain_class(cls),))


copyreg.pickle(Namesake, _reduce_class)


def _with_stand_in(metaclass: type) -> type:
    return metaclass if issubclass(metaclass, StandIn) else type(metaclass.__name__, (metaclass, StandIn), {})


def namesake_of(cls: type, bases: tuple[type, ...], **names: Any) -> type:
    """A class with the name of `cls`, which is among its `bases`."""
    names |= {"__module__": cls.__module__, "__qualname__": cls.__qualname__, "__doc__": cls.__doc__, PLAIN_CLASS: cls}
    meta = Namesake if issubclass(Namesake, type(cls)) else _with_stand_in(type(cls))
    return meta(cls.__name__, bases, names)
