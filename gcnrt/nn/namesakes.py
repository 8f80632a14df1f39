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


class Namesake(abc.ABCMeta):
    """The metaclass of a subclass that passes for its base, in `isinstance` and in a list of bases too.

    A user's subclass thus derives from the plain class, as PyG's code generation needs, and keeps this metaclass.
    It is an ABCMeta only so that such a subclass may also be an ABC.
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


def namesake_of(cls: type, bases: tuple[type, ...], **names: Any) -> type:
    """A class with the name of `cls`, which is among its `bases`."""
    names |= {"__module__": cls.__module__, "__qualname__": cls.__qualname__, "__doc__": cls.__doc__, PLAIN_CLASS: cls}
    return (Namesake if issubclass(Namesake, type(cls)) else type(cls))(cls.__name__, bases, names)
