"""How commands speak: results on standard output, everything else on standard error."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table

JSON_FORMAT = 1


class Mistake(Exception):
    """Something that the user can put right. It is shown as one line, and the exit status is 2."""


def console(*, stderr: bool = False) -> Console:
    """A console that takes text literally, since a name from a user's file may look like markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def printable(text: object) -> str:
    """One line of text, with line breaks and terminal control codes spelt out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def print_error(message: str) -> None:
    print(f"gcnrt: {printable(message)}", file=sys.stderr)


def print_json(fields: Mapping[str, Any]) -> None:
    print(json.dumps({"format": JSON_FORMAT, **fields}, allow_nan=False))


def print_notes(notes: Iterable[str], *, stderr: bool = False) -> None:
    for note in notes:
        console(stderr=stderr).print(f"note: {printable(note)}", style="yellow", soft_wrap=True)


def print_facts(facts: Mapping[str, object]) -> None:
    """Print names and values in two columns."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in facts.items():
        grid.add_row(name, printable(value))
    console().print(grid)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    console().print()
    console().print(table)
