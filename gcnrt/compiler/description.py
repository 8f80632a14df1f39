"""What `layer.describe()` returns."""

import os
from collections.abc import Sequence
from pathlib import Path

from gcnrt._native.files import write_whole
from gcnrt.compiler.errors import Line
from gcnrt.compiler.flow import Movement, Place
from gcnrt.compiler.listing import Listing, Row
from gcnrt.compiler.picture import draw
from gcnrt.compiler.target import Verdict


class Description(str):
    """The text of a description. A notebook shows its picture.

    Attributes:
        interpreted: why the functions are interpreted, with the line, or None if they are compiled.
        unfused: the operations that still write a row for each edge, each with its line.
        edge_bytes_before, edge_bytes_after: the bytes that a forward pass writes for each edge. None if interpreted.
    """

    interpreted: str | None = None
    unfused: Sequence[str] = ()
    edge_bytes_before: int | None = None
    edge_bytes_after: int | None = None
    _notes: Sequence[str] = ()
    _listings: Sequence[tuple[str, Listing]] = ()

    def __repr__(self) -> str:
        return str.__str__(self)

    def svg(self) -> str:
        """The picture, as a document that needs no other file."""
        return draw(self._notes, self._listings)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the picture to a path that ends in ".svg", or the text to one that ends in ".txt"."""
        suffix = Path(path).suffix.lower()
        if suffix not in (".svg", ".txt"):
            raise ValueError(f"the path ends in {suffix!r}, but must end in '.svg' or '.txt'")
        write_whole(path, (self.svg() if suffix == ".svg" else f"{self}\n").encode())

    def _repr_svg_(self) -> str:
        return self.svg()


def describe_refusal(reason: str) -> Description:
    description = Description(note := f"Interpreted, because {reason}")
    description.interpreted, description._notes = reason, [note]
    return description


def describe_compiled(
    before: Listing, after: Listing, passes: Sequence[str], verdicts: Sequence[Verdict]
) -> Description:
    unfused = [_why_unfused(row) for row in after.rows if row.edge_bytes]
    notes = [
        f"Bytes written for each edge: {before.edge_bytes} before, {after.edge_bytes} after, "
        f"{before.edge_bytes - after.edge_bytes} saved",
        f"Passes: {', '.join(passes) or 'none'}",
        *(f"Runs on {each.runner}{_at(each.line)}, because {each.reason}" for each in verdicts),
        "On edge tensors:" if unfused else "On edge tensors: nothing",
        *(f"  {each}" for each in unfused),
    ]
    listings = ("Before", before), ("After", after)
    tables = ["\n".join([title, *_table(listing)]) for title, listing in listings]
    description = Description("\n\n".join([*tables, "\n".join(notes)]))
    description.unfused, description._notes, description._listings = unfused, notes, listings
    description.edge_bytes_before, description.edge_bytes_after = before.edge_bytes, after.edge_bytes
    return description


def _why_unfused(row: Row) -> str:
    why = ", which cannot move" if row.movement is Movement.PINNED and row.place is Place.EDGE else ""
    return f"{row.name} {row.operation}{why}: {row.edge_bytes} bytes{_at(row.line)}"


def _at(line: Line | None) -> str:
    return f" ({os.path.basename(line.file)}:{line.number})" if line else ""


def _table(listing: Listing) -> list[str]:
    cells = [
        (
            row.name,
            f"{row.operation}({', '.join(row.operands)})" if row.operands else row.operation,
            row.shape,
            row.place.value,
            row.movement.value,
            f"-> {', '.join(row.results)}" if row.results else "",
        )
        for row in listing.rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
