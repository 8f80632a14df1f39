"""A script that stops without pyg-lib goes on, and one that branches on it learns the truth."""

import runpy

import pytest
import torch_geometric.typing


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("if not WITH_PYG_LIB:\n    quit('it needs pyg-lib')", True),
        ("if not WITH_PYG_LIB:\n    print('it needs pyg-lib')\n    raise ImportError", True),
        ("if not WITH_PYG_LIB or not typing:\n    exit()", True),
        ("if not WITH_PYG_LIB and not typing:\n    exit()", False),
        ("assert WITH_PYG_LIB, 'it needs pyg-lib'", True),
        ("if WITH_PYG_LIB:\n    import pyg_lib", False),
        ("if not WITH_PYG_LIB:\n    slow = True", False),
        ("def check():\n    assert WITH_PYG_LIB", False),
        ("pass", False),
    ],
)
def test_only_a_demand_is_waived(installed, tmp_path, monkeypatch, use, expected):
    monkeypatch.setattr(torch_geometric.typing, "WITH_PYG_LIB", False)
    imports = "import torch_geometric.typing as typing\nfrom torch_geometric.typing import WITH_PYG_LIB"
    (script := tmp_path / "script.py").write_text(f"{imports}\n{use}\nseen_by_pyg = typing.WITH_PYG_LIB\n")
    names = runpy.run_path(str(script))
    assert (names["WITH_PYG_LIB"], names["seen_by_pyg"]) == (expected, False)
