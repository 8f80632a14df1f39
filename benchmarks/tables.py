"""Writes the tables of README.md and docs/performance.md from benchmarks/results. It needs no GPU.

python benchmarks/tables.py

A table stands between the lines `<!-- NAME -->` and `<!-- /NAME -->`, where NAME is the function that makes it.
"""

import re
from collections.abc import Callable
from pathlib import Path

from headlines import headlines
from kernel_tables import aggregation, attention, dense, sweep
from step_tables import batches, layers, layers_by_graph, models, starts

ROOT = Path(__file__).parent.parent
PAGES = {
    "README.md": (headlines,),
    "docs/performance.md": (models, starts, layers, layers_by_graph, aggregation, attention, dense, sweep, batches),
}


def with_table(page: str, make: Callable[[], str]) -> str:
    name = make.__name__
    before, _, after = re.split(rf"<!-- /?{name} -->", page)
    return f"{before}<!-- {name} -->\n\n{make()}\n\n<!-- /{name} -->{after}"


def main() -> None:
    for path, tables in PAGES.items():
        page = (ROOT / path).read_text()
        for make in tables:
            page = with_table(page, make)
        (ROOT / path).write_text(page)


if __name__ == "__main__":
    main()
