"""Reads benchmarks/results, and writes its figures as Markdown."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

RESULTS = Path(__file__).parent / "results"

Row = dict[str, Any]


def _lines(name: str) -> list[str]:
    """A file has the card's name, and then lines of JSON."""
    return (RESULTS / f"{name}.jsonl").read_text().splitlines()


def card(name: str) -> str:
    """H100 for "NVIDIA H100 80GB HBM3"."""
    return re.sub(r"^NVIDIA | \d+GB.*", "", _lines(name)[0])


def read(name: str, *keys: str) -> list[Row]:
    """Lines that agree in `keys` are one row."""
    rows: dict[tuple[Any, ...], Row] = {}
    for row in (json.loads(line) for line in _lines(name) if line.startswith("{")):
        known = rows.setdefault(tuple(row[key] for key in keys), {})
        known |= row | known
    return list(rows.values())


def with_peers(name: str, *keys: str) -> list[Row]:
    """Each row also has `peers`: other people's kernels on its cell, if they were timed on the same kind of card."""
    try:
        peers = {tuple(row[key] for key in keys): row for row in read(f"peers/{name}_{card(name).lower()}", *keys)}
    except FileNotFoundError:
        peers = {}
    return [row | {"peers": peers.get(tuple(row[key] for key in keys))} for row in read(name, *keys)]


def table(header: str, rows: Iterable[Iterable[str]], text_columns: int = 1) -> str:
    lines = [header.split("|"), *map(list, rows)]
    text = [f"| {' | '.join(line)} |" for line in lines]
    return "\n".join([text[0], "|---" * text_columns + "|--:" * (len(lines[0]) - text_columns) + "|", *text[1:]])


def cell(value: float | None, unit: float = 1, suffix: str = "") -> str:
    """To about three figures."""
    if value is None:
        return ""
    scaled = value / unit
    return f"{scaled:,.{0 if scaled >= 100 or type(value) is int and unit == 1 else 1 if scaled >= 10 else 2}f}{suffix}"


def ratio(row: Row, way: str, base: str = "eager") -> float | None:
    return row[base] / row[way] if way in row and base in row else None


def mean(ratios: Iterable[float | None], with_lowest: bool = False) -> str:
    if not (known := [each for each in ratios if each is not None]):
        return ""
    text = f"**{cell(geometric_mean(known), suffix='×')}**"
    return f"{text} (lowest {cell(min(known), suffix='×')})" if with_lowest else text
