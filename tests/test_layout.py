"""Imports and includes point one way, as docs/architecture.md lists them."""

import abc
import ast
import functools
import graphlib
import re
from importlib.util import resolve_name
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Batch, Data, InMemoryDataset
from torch_geometric.nn import GATConv, GCNConv, SGConv

from gcnrt import Graph

ROOT = Path(__file__).parents[1]

# From the top down. Each may use those after it.
PYTHON = (
    "cli dropin profiling distributed loader datasets recording nn sampler compiler replay utils state ops mx".split()
)
PYTHON += "graph passthrough choice devices modes forks ordering units _pyg _dynamo _compat _native".split()
NATIVE = "torch runtime analyzer kernels graph common".split()


MODULES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in (ROOT / "gcnrt").rglob("*.py")
}


@functools.cache
def nodes_of(module):
    return list(ast.walk(ast.parse(MODULES[module].read_text())))


def imports_of(module):
    """(the name that an import binds, the full name of what it imports), also in functions and for type checkers."""
    package = module if MODULES[module].name == "__init__.py" else module.rpartition(".")[0]
    for node in nodes_of(module):
        if isinstance(node, ast.Import):
            yield from ((alias.asname or alias.name.partition(".")[0], alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            home = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((alias.asname or alias.name, f"{home}.{alias.name}") for alias in node.names)


def test_python_imports_point_down():
    upward = [
        (module, name)
        for module in MODULES.keys() - {"gcnrt", "gcnrt.__main__"}
        for _, name in imports_of(module)
        if name.startswith("gcnrt.") and name.split(".")[1] in PYTHON[: PYTHON.index(module.split(".")[1])]
    ]
    assert upward == []


def test_no_modules_import_each_other():
    """`gcnrt` itself is left out: it loads its upper parts when they are first used."""
    needs = {
        module: {name if name in MODULES else name.rpartition(".")[0] for _, name in imports_of(module)} - {module}
        for module in MODULES.keys() - {"gcnrt"}
    }
    order = list(graphlib.TopologicalSorter(needs).static_order())  # It raises for a cycle, and names its modules.
    assert order.index("gcnrt.datasets.dataset") < order.index("gcnrt.datasets.loading")


def test_only_the_graph_package_reads_a_graphs_private_members():
    names = [*Graph.__annotations__, *vars(Graph)]
    private = {name for name in names if is_private(name)}
    readers = [
        (str(file.relative_to(ROOT)), node.attr)
        for file in [*(ROOT / "gcnrt").rglob("*.py"), *(ROOT / "benchmarks").rglob("*.py")]
        if not file.is_relative_to(ROOT / "gcnrt" / "graph")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Attribute) and node.attr in private and ast.unparse(node.value) != "self"
    ]
    assert "_edge_index" in private and readers == []


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def private_members():
    """Of the objects of torch and PyG that gcnrt handles."""
    batch = Batch.from_data_list([Data(num_nodes=1)])
    samples = [Tensor, Module(), torch.ops.aten.add.Tensor, InMemoryDataset(), batch, batch.stores[0]]
    samples += [GCNConv(1, 1), SGConv(1, 1), GATConv(1, 1), GCNConv(1, 1).inspector]
    return {name for sample in samples for name in dir(sample) if is_private(name)} - {*dir(abc.ABC)}


def private_uses(module, members):
    theirs = {bound: name for bound, name in imports_of(module) if name.startswith(("torch.", "torch_geometric"))}
    yield from (name for name in theirs.values() if any(map(is_private, name.split("."))))
    assigned = [node for node in nodes_of(module) if isinstance(node, ast.Attribute) and type(node.ctx) is ast.Store]
    own = {node.attr for node in assigned if ast.unparse(node.value) == "self"}
    own |= {node.name for node in nodes_of(module) if isinstance(node, ast.FunctionDef)}
    for node in nodes_of(module):
        if isinstance(node, ast.Attribute) and is_private(node.attr):
            is_theirs = ast.unparse(node).partition(".")[0] in {"torch", *theirs}
            if is_theirs or node.attr in members - own:
                yield ast.unparse(node)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            if (members - own).intersection(node.value.split()) or re.search(
                r"\btorch(_geometric)?[.\w]*\._[a-zA-Z]", node.value
            ):
                yield node.value


def test_private_names_of_torch_and_pyg_stay_in_their_modules():
    members, homes = private_members(), {"gcnrt._compat", "gcnrt._pyg"}
    homes |= {module for module in MODULES if module.startswith("gcnrt._dynamo")}
    assert {"torch._C", "module._forward_hooks", "_version"} <= {*private_uses("gcnrt._compat", members)}
    assert {"layer._check_input", "_mapping"} <= {*private_uses("gcnrt._pyg", members)}
    assert [(module, use) for module in MODULES.keys() - homes for use in private_uses(module, members)] == []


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
