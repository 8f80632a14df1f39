"""How commands speak: results on standard output, everything else on standard error."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from rich.console import Console
from rich.table import Table

from gcnrt._native import BuildError
from gcnrt.datasets.errors import show
from gcnrt.units import printable

JSON_FORMAT = 1


class Mistake(Exception):
    """Something that the user can put right. It is shown as one line, and the exit status is 2."""


class Failure(Exception):
    """Something that is not the user's doing. It is shown as one line, and the exit status is 1."""


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error)


@contextmanager
def refusals_as_mistakes(device: torch.device, memory_remedy: str) -> Iterator[None]:
    """The library knows which options can run, and its refusals already name the value and the way out."""
    try:
        yield
    except BuildError:
        raise
    except (ValueError, NotImplementedError, ImportError) as error:
        raise Mistake(str(error)) from error
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise Mistake(f"It ran out of memory on {device}. {memory_remedy}") from error


def listed(names: Any) -> str:
    """The first few of a sequence of names from a user's file, for a message."""
    return ", ".join(map(show, names[:10])) + f" and {len(names) - 10:,} more" * (len(names) > 10)


def data_label(name: str, stand_in: bool) -> str:
    return f"{name} (a generated stand-in)" if stand_in else name


def precision_label(precision: str) -> str:
    """What follows a model's description."""
    return "" if precision in ("auto", "float32") else f", with {precision} rows in sums and means"


def console(*, stderr: bool = False) -> Console:
    """A console that takes text literally, since a name from a user's file may look like markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_error(message: str) -> None:
    print(f"gcnrt: {printable(message)}", file=sys.stderr)


def print_text(text: str, *, stderr: bool = False) -> None:
    """Print at once. What the terminal's encoding lacks, such as the µ of a time, is replaced."""
    stream = sys.stderr if stderr else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding), file=stream, flush=True)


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
