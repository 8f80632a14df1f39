"""The values that the names in use lead to, and the lines of the guard that checks them.

Only attributes that are named are followed, so a layer inside a large model has few checks.
"""

import collections
from collections.abc import Collection, Iterable, Iterator, Set
from typing import Any

from gcnrt.state.libraries import BOOKKEEPING
from gcnrt.state.snapshot import Snapshot, Table
from gcnrt.state.source import Source

MOST_LINES = 20_000  # About a millisecond of checks for each call.
_CALLED = ("forward", "__call__", "__wrapped__")  # Without being named.


class Values:
    """`source` gains lines that bind each value to a variable, and raise if it is not as it was.

    Attributes:
        ignored: attributes of modules that the caller watches by itself.
        variables: by each object's id.
        found: the objects, each with the name that led to it.
        unchecked: the name of the first value that cannot be vouched for.
        members: by the id of a code object, the members of classes through which it can run.
        origins: for each name, the one that first led to it.
        subjects: for each line of the source, the name of what it checks.
    """

    def __init__(self, source: Source, ignored: Collection[str]) -> None:
        self.source, self.ignored, self.snapshot = source, ignored, Snapshot()
        self.variables: dict[int, str] = {}
        self.found: list[tuple[Any, str]] = []
        self.unchecked: str | None = None
        self.members: dict[int, list[tuple[Table, str]]] = collections.defaultdict(list)
        self.subjects: dict[int, str] = {}
        self.origins: dict[str, str] = {}
        self._visiting = ""
        self.names = set(_CALLED)
        self._methods: set[str] = set()
        self._follows_all = False
        self._owners: list[tuple[Table, bool]] = []
        self._queue: collections.deque[tuple[str, Any, str]] = collections.deque()

    @property
    def is_too_large(self) -> bool:
        return len(self.source.lines) > MOST_LINES

    def write(self, line: str, name: str) -> None:
        self.subjects[len(self.source.lines)] = name
        self.source.lines.append(line)

    def require(self, condition: str, name: str) -> None:
        self.write(f"if not ({condition}): raise LookupError", name)

    def refuse(self, name: str) -> None:
        self.unchecked = self.unchecked or name

    def add(self, expression: str, value: Any, name: str) -> None:
        if self._visiting not in ("", name):
            self.origins.setdefault(name, self._visiting)
        self._queue.append((expression, value, name))

    def unvisited(self) -> Iterator[tuple[str, Any, str]]:
        while self._queue and not self.is_too_large:
            self._visiting = self._queue[0][2]
            yield self._queue.popleft()
        self._visiting = ""

    def own(self, table: Table, is_users: bool, also: Iterable[str] = ()) -> None:
        """Follows the attributes that have been or will be named. `is_users` says that `getattr` may want others."""
        self._owners.append((table, is_users))
        made_up = _public(table) if is_users and self._follows_all else ()
        self.follow(table, [*self.names, *_callable(table, self._methods), *also, *made_up])

    def name(self, names: frozenset[str], methods: frozenset[str]) -> None:
        names, methods = names - self.names, methods - self._methods
        self.names |= names
        self._methods |= methods
        for table, _ in self._owners if names or methods else ():
            self.follow(table, [*names, *_callable(table, methods)])

    def name_all(self) -> None:
        """For code that makes names up."""
        if not self._follows_all:
            self._follows_all = True
            for table, is_users in self._owners:
                self.follow(table, _public(table) if is_users else ())

    def follow(self, table: Table, names: Iterable[str]) -> None:
        fresh = set(names).difference(table.followed, table.hidden)
        if fresh and not table.followed:
            self.snapshot.tables.append(table)
        table.followed |= fresh
        for name in sorted(fresh.intersection(table.before)):
            self.add(table.expression(name), table.before[name], name)


def _callable(table: Table, methods: Set[str]) -> list[str]:
    """`optimizer.step()` cannot mean a trainer's counter of that name."""
    values = ((name, table.before[name]) for name in methods & table.before.keys())
    return [name for name, value in values if callable(value) or hasattr(type(value), "__get__")]


def _public(table: Table) -> list[str]:
    return [name for name in table.before if not name.startswith("__") and name not in BOOKKEEPING]
