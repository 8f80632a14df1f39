"""Any import from torch_geometric.utils works from gcnrt.utils. tests/nn/test_without_pyg.py has the other case."""

import importlib
import pkgutil

import torch_geometric.utils

import gcnrt

OURS = {"negative_sampling", "scatter", "softmax", "to_dense_batch"}


def test_a_star_import_gives_every_name_and_ours_where_we_have_one():
    names = {}
    exec("from gcnrt.utils import *", names)
    theirs = {name: getattr(torch_geometric.utils, name) for name in torch_geometric.utils.__all__}
    assert {name for name, value in theirs.items() if names[name] is not value} == OURS
    assert all(names[name].__module__.startswith("gcnrt.utils.") for name in OURS)


def test_every_module_of_pyg_has_a_namesake_that_hides_no_function():
    for found in pkgutil.iter_modules(torch_geometric.utils.__path__):
        theirs = importlib.import_module(f"torch_geometric.utils.{found.name}")
        ours = importlib.import_module(f"gcnrt.utils.{found.name}")
        assert all(
            getattr(ours, name) is value for name, value in vars(theirs).items() if callable(value) and name[:2] != "__"
        )
    assert all(callable(getattr(gcnrt.utils, name)) for name in torch_geometric.utils.__all__)
