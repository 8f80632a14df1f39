"""Writes the tables of docs/performance.md from benchmarks/results. It needs no GPU.

python benchmarks/tables.py

A table stands between the lines `<!-- NAME -->` and `<!-- /NAME -->`.
"""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

RESULTS = Path(__file__).parent / "results"
PAGE = Path(__file__).parent.parent / "docs" / "performance.md"

Row = dict[str, Any]


def read(name: str, *keys: str) -> list[Row]:
    """A file has the card's name, and then lines of JSON. Those that agree in `keys` are one row."""
    rows: dict[tuple[Any, ...], Row] = {}
    for row in map(json.loads, (RESULTS / f"{name}.jsonl").read_text().splitlines()[1:]):
        known = rows.setdefault(tuple(row[key] for key in keys), {})
        known |= row | known
    return list(rows.values())


def table(header: str, rows: Iterable[Iterable[str]]) -> str:
    lines = [header.split("|"), *map(list, rows)]
    text = [f"| {' | '.join(line)} |" for line in lines]
    return "\n".join([text[0], "|---" + "|--:" * (len(lines[0]) - 1) + "|", *text[1:]])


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


def memory(row: Row, way: str) -> int:
    return max(row[f"{way}_mib"], row.get(f"{way}_pool", 0), 1)


def models() -> str:
    rows, ways = read("whole_models", "job"), ("compiled", "gcnrt", "captured")

    def line(row: Row) -> list[str]:
        gains = [cell(ratio(row, way), suffix="×") for way in ways]
        sizes = [cell(memory(row, way)) for way in ("eager", "gcnrt")]
        starts = [cell(row.get(f"{way}_start")) for way in ("compiled", "gcnrt")]
        return [row["job"], cell(row["eager"], 1000), *gains, *sizes, *starts]

    saving = mean(memory(row, "eager") / memory(row, "gcnrt") for row in rows)
    means = ["**Mean**", "", *(mean(ratio(row, way) for row in rows) for way in ways), "", f"{saving} less", "", ""]
    header = (
        "Model|PyG, ms|`torch.compile`|`gcnrt.compile`|With `capture`|PyG, MiB|gcnrt|Start of torch's, s|Of gcnrt's"
    )
    return table(header, [*map(line, rows), means])


def layers() -> str:
    rows = [row for row in read("train_step", "graph", "model") if "eager" in row]
    families = [[row for row in rows if row["model"].startswith(name)] for name in ("gcn", "gat")]
    figures: dict[str, Callable[[Row], float | None]] = {
        "PyG": lambda row: ratio(row, "swap"),
        "PyG with `cached=True`": lambda row: ratio(row, "swap", "cached"),
        "PyG's memory": lambda row: memory(row, "eager") / memory(row, "swap"),
        "Compiled PyG as a CUDA graph, under `capture`": lambda row: ratio(row, "captured", "replayed"),
    }
    lines = [[name, *(mean(map(figure, family), True) for family in families)] for name, figure in figures.items()]
    return table("gcnrt over|GCN|GAT", lines)


def layers_by_graph() -> str:
    lines: dict[str, list[str]] = {}
    for row in read("train_step", "graph", "model"):
        times = [cell(row.get(way), 1000) or "out of memory" for way in ("eager", "swap")]
        lines.setdefault(row["graph"], [row["graph"]]).extend(times)
    return table("Graph|GCN 2 × 16: PyG|gcnrt|GCN 3 × 256: PyG|gcnrt|GAT: PyG|gcnrt", lines.values())


def batches() -> str:
    rows = read("batches", "graphs_a_batch")
    lines = [[cell(row["graphs_a_batch"]), cell(row["eager"], 1000), cell(row["swap"], 1000)] for row in rows]
    return table(
        "Molecules in a batch|PyG, ms|gcnrt", [*lines, ["**Mean**", "", mean(ratio(row, "swap") for row in rows)]]
    )


def with_tables(page: str) -> str:
    for make in models, layers, layers_by_graph, batches:
        name = make.__name__
        before, _, after = re.split(rf"<!-- /?{name} -->", page)
        page = f"{before}<!-- {name} -->\n\n{make()}\n\n<!-- /{name} -->{after}"
    return page


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text()))
