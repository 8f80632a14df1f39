"""Imports and includes point one way, as docs/architecture.md lists them."""

import ast
import re
from pathlib import Path

from gcnrt import Graph

ROOT = Path(__file__).parents[1]

# From the top down. Each may use those after it.
PYTHON = "cli profiling distributed loader datasets recording nn compiler state ops mx graph".split()
PYTHON += ["choice", "devices", "modes", "forks", "_pyg", "_compat", "_native"]
NATIVE = "torch runtime analyzer kernels graph common".split()


def imported_parts(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        else:
            names = [f"{node.module}.{alias.name}" for alias in node.names] if isinstance(node, ast.ImportFrom) else []
        yield from (name.split(".")[1] for name in names if name.startswith("gcnrt."))


def test_python_imports_point_down():
    upward = [
        (str(file.relative_to(ROOT)), part)
        for file in (ROOT / "gcnrt").rglob("*.py")
        if not (own := file.relative_to(ROOT / "gcnrt").parts[0].removesuffix(".py")).startswith("__")
        for part in imported_parts(file)
        if part in PYTHON[: PYTHON.index(own)]
    ]
    assert upward == []


def test_only_the_graph_package_reads_a_graphs_private_members():
    names = [*Graph.__annotations__, *vars(Graph)]
    private = {name for name in names if name.startswith("_") and not name.startswith("__")}
    readers = [
        (str(file.relative_to(ROOT)), node.attr)
        for file in [*(ROOT / "gcnrt").rglob("*.py"), *(ROOT / "benchmarks").rglob("*.py")]
        if not file.is_relative_to(ROOT / "gcnrt" / "graph")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Attribute) and node.attr in private and ast.unparse(node.value) != "self"
    ]
    assert "_edge_index" in private and readers == []


def native_includes():
    """(the file, its folder, what it includes)"""
    for file in (ROOT / "csrc").rglob("*.*"):
        for header in re.findall(r'^#include [<"](.+)[>"]', file.read_text(), re.MULTILINE):
            yield file.name, file.relative_to(ROOT / "csrc").parts[0], header


def test_native_includes_point_down():
    ours = [each for each in native_includes() if (ROOT / "csrc" / each[2]).is_file()]
    assert ours and [each for each in ours if NATIVE.index(each[2].split("/")[0]) < NATIVE.index(each[1])] == []


def test_only_the_bindings_see_torch():
    theirs = ("ATen/", "c10/", "torch/", "pybind11/", "Python.h")
    assert {folder for _, folder, header in native_includes() if header.startswith(theirs)} == {"torch"}
