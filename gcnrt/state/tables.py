"""The attributes of objects, classes and modules, and the variables of functions, as tables."""

import functools
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any

from gcnrt.state.native import slots_of
from gcnrt.state.snapshot import ABSENT, Table

Constant = Callable[[Any], str]  # Gives the name by which a guard knows a value.


def dict_table(values: dict[str, Any], expression: str, constant: Constant) -> Table:
    def write(name: str, value: Any) -> None:
        values.pop(name) if value is ABSENT else values.update({name: value})

    return Table(lambda: values, write, lambda name: f"{expression}[{constant(name)}]")


def class_table(cls: type, constant: Constant) -> Table:
    def write(name: str, value: Any) -> None:
        type.__delattr__(cls, name) if value is ABSENT else type.__setattr__(cls, name, value)

    entries = vars(cls)
    return Table(lambda: entries, write, lambda name: f"{constant(entries)}[{constant(name)}]")


def slot_table(owner: Any, variable: str, constant: Constant) -> Table:
    slots = slots_of(type(owner))

    def write(name: str, value: Any) -> None:
        slots[name].__delete__(owner) if value is ABSENT else slots[name].__set__(owner, value)

    def read() -> dict[str, Any]:
        return {name: _in_slot(slot, owner) for name, slot in slots.items()}

    return Table(read, write, lambda name: f"{constant(functools.partial(_in_slot, slots[name]))}({variable})")


def closure_table(function: FunctionType, variable: str, constant: Constant) -> Table:
    names = function.__code__.co_freevars
    cells = dict(zip(names, function.__closure__ or (), strict=True))

    def write(name: str, value: Any) -> None:
        delattr(cells[name], "cell_contents") if value is ABSENT else setattr(cells[name], "cell_contents", value)

    def read() -> dict[str, Any]:
        return {name: value for name, cell in cells.items() if (value := _in_cell(cell)) is not ABSENT}

    return Table(read, write, lambda name: f"{variable}.__closure__[{names.index(name)}].cell_contents")


def own_dict(value: Any) -> dict[str, Any] | None:
    """Without asking a `__getattr__`."""
    try:
        return vars(value) if isinstance(value, threading.local) else object.__getattribute__(value, "__dict__")
    except AttributeError:
        return None


def _in_slot(slot: Any, owner: Any) -> Any:
    try:
        return slot.__get__(owner)
    except AttributeError:
        return ABSENT


def _in_cell(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT
