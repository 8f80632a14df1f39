"""What code can refer to, by its bytecode."""

import dis
import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

_REFLECTION = frozenset("getattr hasattr setattr delattr vars dir __dict__ attrgetter methodcaller".split())
_VALUE = r"LOAD_(FAST|DEREF|GLOBAL|CONST)( LOAD_ATTR)*"
_LITERAL_NAME = re.compile(rf"{_VALUE} LOAD_CONST( {_VALUE})? (PRE)?CALL\b")
_LONGEST_CALL = 16  # Instructions.


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


class Names(NamedTuple):
    """Those on one line."""

    attributes: frozenset[str]  # With the strings, which a library may take for names.
    methods: frozenset[str]  # Attributes that are called at once.
    globals: frozenset[str]  # With built-ins.
    cells: frozenset[str]
    imports: frozenset[str]
    assigned: frozenset[str]
    reflects: bool  # Whether it can reach attributes whose names it makes up.


@functools.lru_cache(maxsize=4096)
def names_by_line(code: CodeType) -> dict[int, Names]:
    lines: dict[int, list[tuple[str, str]]] = defaultdict(list)
    instructions, reflecting = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"], set()
    for at, each in enumerate(instructions):
        if each.positions and (number := each.positions.lineno) is not None:
            is_method = each.opname == "LOAD_ATTR" and "NULL|self" in each.argrepr  # It is LOAD_METHOD in Python 3.11.
            names = [*_strings_in(each.argval)]
            lines[number] += [("LOAD_METHOD" if is_method else each.opname, name) for name in names]
            is_local = "FAST" in each.opname or "DEREF" in each.opname
            if not is_local and _REFLECTION.intersection(names) and not _has_literal_name(instructions[at:]):
                reflecting.add(number)

    def among(named: list[tuple[str, str]], *parts: str) -> frozenset[str]:
        return frozenset(name for op, name in named if any(part in op for part in parts))

    return {
        number: Names(
            among(named, "_ATTR", "_CONST", "IMPORT_FROM"),
            among(named, "_METHOD"),
            among(named, "_GLOBAL", "LOAD_NAME"),
            among(named, "DEREF"),
            among(named, "IMPORT_NAME"),
            among(named, "STORE_", "DELETE_"),
            number in reflecting,
        )
        for number, named in lines.items()
    }


def _has_literal_name(instructions: list[dis.Instruction]) -> bool:
    """Whether they start with a call such as `getattr(self.config, "beta", 1.0)`."""
    first, *rest = instructions[:_LONGEST_CALL]
    is_asking = first.opname == "LOAD_GLOBAL" and "NULL" in first.argrepr and first.argval in ("getattr", "hasattr")
    operations = ("INNER_CALL" if "NULL" in each.argrepr else each.opname for each in rest)
    return is_asking and _LITERAL_NAME.match(" ".join(operations)) is not None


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
