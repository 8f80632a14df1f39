"""What code can refer to, by its bytecode."""

import dis
import functools
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


class Names(NamedTuple):
    """Those on one line."""

    attributes: frozenset[str]  # With the strings, which a library may take for names.
    globals: frozenset[str]  # With built-ins.
    cells: frozenset[str]
    imports: frozenset[str]
    assigned: frozenset[str]


@functools.lru_cache(maxsize=4096)
def names_by_line(code: CodeType) -> dict[int, Names]:
    lines: dict[int, list[tuple[str, str]]] = defaultdict(list)
    for each in dis.get_instructions(code):
        if each.positions and each.positions.lineno is not None:
            lines[each.positions.lineno] += [(each.opname, name) for name in _strings_in(each.argval)]

    def among(named: list[tuple[str, str]], *parts: str) -> frozenset[str]:
        return frozenset(name for op, name in named if any(part in op for part in parts))

    return {
        number: Names(
            among(named, "_ATTR", "_METHOD", "_CONST", "IMPORT_FROM"),
            among(named, "_GLOBAL", "LOAD_NAME"),
            among(named, "DEREF"),
            among(named, "IMPORT_NAME"),
            among(named, "STORE_", "DELETE_"),
        )
        for number, named in lines.items()
    }


def names_within(code: CodeType) -> Iterator[str]:
    """Every name and string, on whichever line."""
    yield from code.co_names
    for constant in code.co_consts:
        yield from names_within(constant) if isinstance(constant, CodeType) else _strings_in(constant)


def _strings_in(constant: Any) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, (tuple, frozenset)):
        for item in constant:
            yield from _strings_in(item)
