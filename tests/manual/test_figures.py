"""The manual's tables of training steps are those that the raw results give."""

import runpy
from pathlib import Path


def test_the_tables_are_generated_from_the_results():
    tables = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "tables.py")
    page = tables["PAGE"].read_text()
    assert tables["with_tables"](page) == page
