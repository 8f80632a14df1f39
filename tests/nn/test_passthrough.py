"""Any import from torch_geometric.nn works from gcnrt.nn."""

import importlib
import pkgutil

import pytest
import torch_geometric.nn
from nn.layer_cases import EDGEWISE, LAYERS

import gcnrt

OURS = {case.name for case in LAYERS + EDGEWISE} | {"GAT", "GCN", "GraphSAGE", "GIN", "LightGCN"}
OURS |= {"RGCNConv", "FastRGCNConv", "HGTConv", "HeteroConv", "Node2Vec", "SplineConv"}
POOLS = {"global_add_pool", "global_mean_pool", "global_max_pool"}
POOLS |= {"fps", "graclus", "knn", "knn_graph", "nearest", "radius", "radius_graph", "voxel_grid"}


def plain(value):
    return getattr(value, "_plain_class", value)


@pytest.mark.parametrize("package", ["nn", "nn.conv", "nn.models", "nn.aggr", "nn.inits", "nn.dense.linear"])
def test_a_star_import_gives_every_name_and_ours_where_we_have_one(package):
    names, theirs = {}, importlib.import_module(f"torch_geometric.{package}")
    exec(f"from gcnrt.{package} import *", names)
    for name, value in vars(theirs).items():
        if name in POOLS and package == "nn":
            assert names[name] is getattr(gcnrt.nn.pool, name) is not value
        elif callable(value) and not name.startswith("_"):
            is_ours = names[name].__module__.startswith("gcnrt.")
            assert issubclass(names[name], value) if is_ours else plain(names[name]) is value
            assert is_ours or name not in OURS


def test_every_module_of_pyg_has_a_namesake_with_its_definitions():
    for found in pkgutil.walk_packages(torch_geometric.nn.__path__, "torch_geometric.nn."):
        theirs = importlib.import_module(found.name)
        ours = importlib.import_module(found.name.replace("torch_geometric", "gcnrt"))
        for name, value in vars(theirs).items():
            if getattr(value, "__module__", None) == found.name and not name.startswith("__") and name not in POOLS:
                assert getattr(ours, name) is value or issubclass(getattr(ours, name), value)


def test_a_function_is_not_hidden_by_the_module_of_the_same_name():
    importlib.import_module("gcnrt.nn.summary")
    assert gcnrt.nn.summary is torch_geometric.nn.summary


def test_a_layer_is_the_same_by_every_path():
    from gcnrt.nn.conv.gcn_conv import GCNConv, gcn_norm

    assert GCNConv is gcnrt.GCNConv is gcnrt.nn.GCNConv is gcnrt.nn.conv.GCNConv
    assert gcn_norm is torch_geometric.nn.conv.gcn_conv.gcn_norm


def test_dir_lists_pygs_names():
    assert {"global_mean_pool", "GCNConv", "accelerate"} <= set(dir(gcnrt.nn))


def test_an_unknown_name_fails_as_usual():
    assert not hasattr(gcnrt.nn, "NoSuchConv")
    with pytest.raises(ModuleNotFoundError, match="gcnrt.nn.no_such_module"):
        importlib.import_module("gcnrt.nn.no_such_module")
