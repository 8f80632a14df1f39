"""The manual's tables are those that the raw results give."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = "README.md", "docs/performance.md"


@pytest.fixture
def pages_from(tmp_path):
    """Runs tables.py on a copy, in which each keyword replaces a file of results by (the card, *its rows)."""

    def generate(**results):
        shutil.copytree(ROOT / "benchmarks", tmp_path / "benchmarks")
        (tmp_path / "docs").mkdir()
        for page in PAGES:
            shutil.copy(ROOT / page, tmp_path / page)
        for name, (card, *rows) in results.items():
            (tmp_path / f"benchmarks/results/{name}.jsonl").write_text("\n".join([card, *map(json.dumps, rows)]))
        subprocess.run([sys.executable, tmp_path / "benchmarks/tables.py"], check=True)
        return [(tmp_path / page).read_text() for page in PAGES]

    return generate


def test_the_tables_are_generated_from_the_results(pages_from):
    assert pages_from() == [(ROOT / page).read_text() for page in PAGES]


def test_real_graphs_are_kept_apart_from_generated_ones(pages_from):
    times = {"cora": 8.0, "DD": 2.0, "reddit~": 1.0}
    rows = [{"graph": name, "width": 16, "cusparse": 16.0, "gcn": us, "forced": {}} for name, us in times.items()]
    readme, _ = pages_from(aggregate=["NVIDIA H100 80GB HBM3", *rows])
    assert "2 real graphs | cuSPARSE | H100 | **4.00×** | 2.00× (cora) |" in readme
    assert "1 generated graphs | cuSPARSE | H100 | **16.0×** |" in readme


@pytest.mark.parametrize(("card", "is_compared"), [("NVIDIA H100 80GB HBM3", True), ("NVIDIA L4", False)])
def test_peers_are_compared_only_on_the_card_that_timed_them(pages_from, card, is_compared):
    row = {"graph": "pubmed", "score": "gatv2", "form": "f32", "heads": 8, "forward": 75.2, "both": 198.8}
    readme, page = pages_from(attention=[card, row])
    assert ("| Turbo-GNN | H100 | **3.00×** |" in readme) == ("Turbo-GNN |" in readme) == is_compared
    assert ("| 75.2 | **2.00×**" if is_compared else "| 75.2 |  | 199 |  |") in page


def test_a_gemm_is_held_against_cublas_in_its_own_form(pages_from):
    times = {"shape": "8x8x8", "forward": 12.0, "weight_grad": 10.0, "gcnrt_weight_grad": 5.0}
    rows = [times | {"form": form, "gcnrt_forward": us} for form, us in (("fp32", 4.0), ("bf16", 24.0))]
    readme, page = pages_from(dense=["NVIDIA H200", *rows])
    assert "| cuBLAS | H200 | **3.00×** |" in readme
    assert "| bfloat16 | **0.50×** (lowest 0.50×) | **2.00×** (lowest 2.00×) |" in page


def test_two_levels_are_held_against_one_where_the_last_wave_is_under_half_full(pages_from):
    times = {"form": "float32", "width": 256, "scheduled": 10.0, "cublas": 30.0}
    rows = [times | {"rows": 1, "fill": 0.2, "one_level": 12.0}, times | {"rows": 2, "fill": 0.9, "one_level": 10.0}]
    _, page = pages_from(sweep=["NVIDIA H200", *rows])
    assert "under half full | **1.20×** (lowest 1.20×) |\n| cuBLAS | **3.00×**" in page
