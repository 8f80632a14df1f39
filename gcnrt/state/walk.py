"""From the lines that run to the values that they can read, and to a guard over those."""

import builtins
import collections
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from types import BuiltinFunctionType, CodeType, FunctionType
from typing import Any, NamedTuple

from gcnrt._compat import no_torch_function
from gcnrt.state import checks, native, tables
from gcnrt.state.code import Line, Names, names_by_line
from gcnrt.state.libraries import functions_behind, home_of, is_trusted
from gcnrt.state.snapshot import Table
from gcnrt.state.source import Source
from gcnrt.state.values import Values

OnFound = Callable[[Any, str, str], None]  # Takes what `found` lists, before the run can have changed it.


class Finding(NamedTuple):
    name: str
    line: Line | None  # The user's line that assigns to the name, or else the first that mentions it.


class Guard(NamedTuple):
    run: Callable[..., Any]  # None if a value is not as it was.
    last_change: Callable[[], Finding]  # What made it None.


@dataclass
class _Scope:
    """The variables that some code has used, and where each function that has this code keeps them."""

    names: set[str] = field(default_factory=set)
    tables: list[Table] = field(default_factory=list)


class Walk:
    """One run's. `ignored` are attributes of modules that the caller watches by itself.

    Attributes:
        unchecked: the first thing met that may differ from call to call without a guard seeing it, such as a clock.
        change: the first thing that a run has changed.
        users_lines: those that have run.
    """

    def __init__(self, source: Source, ignored: Collection[str] = (), on_found: OnFound | None = None) -> None:
        self.source, self.values, self.on_found = source, Values(source, ignored), on_found
        self.unchecked: Finding | None = None
        self.change: Finding | None = None
        self.first_line: Line | None = None
        self.users_lines: dict[Line, Names] = {}
        self._path: dict[tuple[int, int | None], CodeType] = {}  # The functions that were entered, and their lines.
        self._parents: dict[int, CodeType] = {}  # Of the functions that a running one may define.
        # These go by the id of a code object.
        self._functions: dict[int, list[FunctionType]] = collections.defaultdict(list)
        self._globals: dict[int, _Scope] = collections.defaultdict(_Scope)
        self._cells: dict[int, _Scope] = collections.defaultdict(_Scope)
        self._cached: set[int] = set()
        self._lines: dict[str, Line | None] = {}
        self._assignments: dict[str, Line | None] = {}
        self._line: Line | None = None
        self._visited = 0

    def add(self, expression: str, value: Any, name: str) -> None:
        """A root, which the guard finds by `expression`."""
        self.values.add(expression, value, name)
        self._settle()

    def require(self, condition: str, name: str = "an argument") -> None:
        """A check of the caller's own."""
        self.values.require(condition, name)

    def found(self, cls: type) -> Iterator[tuple[Any, str, str]]:
        """(object, its variable in the guard, the name that led to it)"""
        values = self.values
        return ((each, values.variables[id(each)], name) for each, name in values.found if issubclass(type(each), cls))

    def leads_to(self, code: CodeType) -> bool:
        return id(code) in self._functions or id(code) in self.values.members or id(code) in self._parents

    def enter(self, code: CodeType, namespace: dict[str, Any] | None) -> None:
        """A function of the user's is about to run."""
        if (id(code), None) in self._path:
            return
        is_stray = not self.leads_to(code)
        self._path[id(code), None] = code
        self._parents.update((id(each), code) for each in code.co_consts if isinstance(each, CodeType))
        for table, name in self.values.members.get(id(code), ()):
            self.values.follow(table, [name])
        if id(code) in self._cached or (is_stray and "." in code.co_qualname):  # Its cache, cells or `self` are hidden.
            self._line = self._line or Line(code.co_filename, code.co_firstlineno)
            self.refuse(code.co_name)
        elif is_stray and namespace is not None:
            constant = self.source.constant
            self._globals[id(code)].tables.append(tables.dict_table(namespace, constant(namespace), constant))
        for function in self._functions.get(id(code), ()):
            self._open(function)
        self._settle()

    def execute(self, code: CodeType, number: int, is_users: bool) -> None:
        """One of its lines is about to run. Only the user's own are named in findings."""
        if is_users:
            self._line = Line(code.co_filename, number)
            self.first_line = self.first_line or self._line
        if (id(code), number) in self._path or (names := names_by_line(code).get(number)) is None:
            return
        self._path[id(code), number] = code
        if is_users:
            self.users_lines[Line(code.co_filename, number)] = names
        for name in names.attributes | names.methods | names.globals | names.cells:
            self._lines.setdefault(name, self._line)
        for name in names.assigned if is_users else ():
            self._assignments.setdefault(name, self._line)
        self.values.name(names.attributes, names.methods)
        if names.reflects:
            self.values.name_all()
        for name in names.imports:
            for each in {name, name.partition(".")[0]} & sys.modules.keys():
                self.values.add(self.source.constant(sys.modules[each]), sys.modules[each], each)
        self._use(code, names)
        self._settle()

    def adopt(self, functions: Iterable[CodeType]) -> None:
        """A compiled graph is about to stand in for these, any of whose lines may have been traced."""
        for code in functions:
            if not self.leads_to(code):
                self.refuse(code.co_name)
            self.enter(code, None)
            for number in names_by_line(code):
                self.execute(code, number, True)

    def refuse(self, name: str) -> None:
        self.unchecked = self.unchecked or Finding(name, self._line)

    def end_run(self) -> None:
        if self.change is None and (findings := [*map(self.finding, self.values.snapshot.first_change())]):
            self.change = next((each for each in reversed(findings) if self.mentions(each.name)), findings[-1])

    def undo(self) -> None:
        self.values.snapshot.restore()

    def finding(self, name: str) -> Finding:
        """What only a library names gets the line of what led to it."""
        names, origins = [name], self.values.origins
        while not self._lines.get(names[-1]) and origins.get(names[-1], name) not in names:
            names.append(origins[names[-1]])
        return Finding(name, self._assignments.get(name) or self._lines.get(names[-1]))

    def mentions(self, name: str) -> bool:
        return name in self._lines

    def guard(self, parameters: str, result: str) -> Guard:
        """Ends the walk. An object of another kind than before may not even have what is checked, and so raises."""
        source, findings = self.source, {at: self.finding(name) for at, name in self.values.subjects.items()}
        failures = collections.deque([0], maxlen=1)
        source.names["note"] = failures.append
        body = ("    " + line for line in (*source.lines, f"return {result}"))
        source.lines = ["try:", *body, "except Exception as error: note(error.__traceback__.tb_lineno)"]

        def last_change() -> Finding:
            at = failures[0] - 3  # After the `def` and the `try`, and counted from 1.
            return findings.get(at) or Finding("an argument", None)

        return Guard(source.define("guard", parameters), last_change)

    def _use(self, code: CodeType, names: Names) -> None:
        """A function that is defined while another runs shares its globals, and the variables of its closure."""
        for scope, used in (self._globals[id(code)], names.globals), (self._cells[id(code)], names.cells):
            scope.names |= used
            for table in scope.tables:
                self.values.follow(table, used)
        for name in names.globals:
            function = vars(builtins).get(name)
            if isinstance(function, BuiltinFunctionType) and not native.is_pure_function(function):
                self.refuse(name)
        if id(code) in self._parents:
            self._use(self._parents[id(code)], names)

    def _open(self, function: FunctionType) -> None:
        code, variable, constant = function.__code__, self.values.variables[id(function)], self.source.constant
        for part in ("__defaults__", "__kwdefaults__"):
            if getattr(function, part):
                self.values.add(f"{variable}.{part}", getattr(function, part), code.co_name)
        namespace = tables.dict_table(function.__globals__, f"{variable}.__globals__", constant)
        cells = tables.closure_table(function, variable, constant)
        for scope, table in (self._globals[id(code)], namespace), (self._cells[id(code)], cells):
            scope.tables.append(table)
            self.values.follow(table, scope.names)

    def _settle(self) -> None:
        values = self.values
        with no_torch_function():
            for entry in values.unvisited():
                checks.visit(values, *entry)
                for value, name in values.found[self._visited :]:
                    self._note(value)
                    if self.on_found is not None:
                        self.on_found(value, values.variables[id(value)], name)
                self._visited = len(values.found)
        if values.unchecked is not None:
            self.refuse(values.unchecked)

    def _note(self, value: Any) -> None:
        if type(value) is native.CachedFunction:
            self._cached.update(id(each.__code__) for each in functions_behind(value.__wrapped__))
        elif type(value) is FunctionType and not is_trusted(home_of(value)):
            self._functions[id(value.__code__)].append(value)
            if (id(value.__code__), None) in self._path:
                self._open(value)
