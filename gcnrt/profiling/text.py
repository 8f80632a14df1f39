"""A profile as plain text."""

import textwrap
from collections.abc import Sequence

from gcnrt.profiling import tables
from gcnrt.profiling.findings import findings
from gcnrt.profiling.trace import Json
from gcnrt.units import printable

LINE = 110


def profile_table(document: Json) -> str:
    profile, device = document["profile"], document["device"]
    named = tables.profile_facts(profile, device) | tables.maxk_facts(document.get("maxk"))
    facts = [[name, *words] for name, words in named.items()]
    blocks = [
        bullets([*findings(document), *profile["notes"]]),
        aligned(tables.Table(["Device", device["type"], device["name"]], facts, (0, 1, 2))),
        aligned(tables.by_part(profile)),
        *(f"{name}, by layer\n{aligned(tables.by_layer(line))}" for name, line in tables.timelines(profile).items()),
        *(aligned(t) for t in (tables.primitives(profile, device), tables.graph_layers(profile)) if t.rows),
    ]
    return "\n\n".join(block for block in blocks if block)


def bullets(sentences: Sequence[str]) -> str:
    return "\n".join(
        textwrap.fill(printable(each), LINE, initial_indent="- ", subsequent_indent="  ") for each in sentences
    )


def aligned(table: tables.Table) -> str:
    rows = [[printable(cell) for cell in row] for row in (table.headings, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(line(row, widths, table.text_columns) for row in rows)


def line(cells: Sequence[str], widths: Sequence[int], text_columns: Sequence[int]) -> str:
    padded = (
        printable(cell).ljust(width) if index in text_columns else cell.rjust(width)
        for index, (cell, width) in enumerate(zip(cells, widths, strict=True))
    )
    return "  ".join(padded).rstrip()
