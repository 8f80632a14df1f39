"""Notices what a run does to Python objects, and undoes it."""

import collections
import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy

ABSENT: Any = object()
COLLECTIONS = (collections.OrderedDict, dict, list, tuple, set, frozenset, collections.deque, MappingProxyType)
_NUMBERS = (int, float, complex, str, bytes)


@dataclass
class Table:
    """Values by name: an object's attributes, or a function's variables. Only the names that were followed count."""

    read: Callable[[], Mapping[str, Any]]
    write: Callable[[str, Any], None]  # ABSENT deletes.
    expression: Callable[[str], str]  # For one value, in a guard.
    hidden: Collection[str] = ()  # Never followed.
    followed: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.before = dict(self.read())


class Snapshot:
    def __init__(self) -> None:
        self.tables: list[Table] = []
        self._collections: list[tuple[str, Any, Any]] = []

    def keep(self, name: str, collection: Any) -> None:
        self._collections.append((name, collection, contents_of(collection)))

    def first_change(self) -> list[str]:
        """The names by which it may be known, if there is one."""
        return next((names for names, _ in self._changes()), [])

    def restore(self) -> None:
        for _, undo in list(self._changes()):
            undo()

    def _changes(self) -> Iterator[tuple[list[str], Callable[[], None]]]:
        were_empty = {id(collection) for _, collection, old in self._collections if not old}
        dropped = set()  # Private containers that gave way to empty ones again, as a GradScaler's does in each step.
        for table in self.tables:
            now = table.read()
            for name in sorted(table.followed.intersection([*now, *table.before])):
                new, old = now.get(name, ABSENT), table.before.get(name, ABSENT)
                if name.startswith("_") and id(old) in were_empty and type(new) is type(old) and not new:
                    dropped.add(id(old))
                elif not _is_same(new, old):
                    yield [name], functools.partial(table.write, name, old)
        for name, collection, old in self._collections:
            new = old if id(collection) in dropped else contents_of(collection)
            if len(new) != len(old) or not all(map(_is_same, new, old)):
                yield [name, *_changed_keys(collection, new, old)], functools.partial(_refill, collection, old)


def contents_of(collection: Any) -> list[Any]:
    """The items, or a mapping's keys and then its values, without running any code of a subclass."""
    if isinstance(collection, numpy.ndarray):
        return [str((collection.shape, collection.dtype)), collection.tobytes()]
    base = _base_of(collection)
    return [*base.keys(collection), *base.values(collection)] if hasattr(base, "keys") else [*base.__iter__(collection)]


def _base_of(collection: Any) -> Any:
    return next(base for base in COLLECTIONS if isinstance(collection, base))


def _is_same(new: Any, old: Any) -> bool:
    """An equal number is no change, and nor is one empty container in place of another."""
    if new is old or type(new) is not type(old):
        return new is old
    if type(new) is tuple:
        return len(new) == len(old) and all(map(_is_same, new, old))
    return new == old if isinstance(new, _NUMBERS) else isinstance(new, COLLECTIONS) and not new and not old


def _changed_keys(collection: Any, new: list[Any], old: list[Any]) -> list[str]:
    if not isinstance(collection, dict):
        return []
    before = dict(zip(map(id, old), old[len(old) // 2 :], strict=False))
    items = zip(new, new[len(new) // 2 :], strict=False)
    return [key for key, value in items if type(key) is str and not _is_same(value, before.get(id(key), ABSENT))]


def _refill(collection: Any, contents: list[Any]) -> None:
    if isinstance(collection, numpy.ndarray):
        collection.flat[:] = numpy.frombuffer(contents[1], collection.dtype)
        return
    base, half = _base_of(collection), len(contents) // 2
    base.clear(collection)
    if hasattr(base, "keys"):
        for key, value in zip(contents[:half], contents[half:], strict=True):
            base.__setitem__(collection, key, value)
    else:
        (base.update if base is set else base.extend)(collection, contents)
