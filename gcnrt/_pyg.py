"""Every private or undocumented name of PyG that gcnrt uses. tests/test_pyg_internals.py checks each.

Importing this module does not import PyG, which is slow to load and may be absent: see `gcnrt.nn.pyg` for that.
"""

import copy
import importlib
import sys
from collections.abc import Callable
from operator import attrgetter
from types import FunctionType
from typing import Any

import torch

# What PyG does not export, by its module. `from gcnrt._pyg import Collater` imports PyG.
_UNEXPORTED = {
    "BaseData": "data.data",
    "Collater": "loader.dataloader",
    "N_KEYS": "data.storage",
    "NodeStorage": "data.storage",
    "compute_loop_attr": "utils.loop",
    "group": "nn.conv.hetero_conv",
}

# Keys of a MessagePassing layer's `__dict__`.
EXPLAIN, DECOMPOSED_LAYERS = "_explain", "_decomposed_layers"
CACHED_EDGE_INDEX, CACHED_ADJ_T, CACHED_X = "_cached_edge_index", "_cached_adj_t", "_cached_x"  # For `cached=True`.
USES_SEGMENT_MATMUL = "_use_segment_matmul_heuristic_output"  # RGCNConv makes it on its first call.

GENERATED_PROPAGATE = "_jinja_propagate"  # A class's. PyG binds it to a layer when it has finished explaining it.
PATCHING_MODULE = "torch_geometric.hash_tensor"  # It replaces `torch.index_select` and `torch.select` with wrappers.
SAMPLING_METHODS = "sample_from_nodes", "sample_from_edges", "_sample"  # A NeighborSampler's subclass may have its own.
COLLATE_CLUSTERS = "_collate"  # So may a ClusterLoader's.

# The parts of a Data, and of its storages. csrc/torch/fingerprints.cpp reads the last two as well.
storage_of: Callable[[Any], Any] = attrgetter("_store")
values_of: Callable[[Any], dict[str, Any]] = attrgetter("_mapping")
key_of: Callable[[Any], Any] = attrgetter("_key")  # The type of node or edge, or None.


def __getattr__(name: str) -> Any:
    if name not in _UNEXPORTED:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"torch_geometric.{_UNEXPORTED[name]}"), name)


def hook_tables(*stages: str) -> tuple[tuple[str, str], ...]:
    """For stages such as "message": (a table's key in a layer's `__dict__`, its stage)."""
    return tuple((f"_{stage}_forward{when}_hooks", stage) for stage in stages for when in ("_pre", ""))


def is_generated(function: Any, name: str) -> bool:
    """Whether this is a "propagate" or an "edge_updater" that PyG has written for a layer, in a module of its own."""
    is_plain = isinstance(function, FunctionType) and not hasattr(function, "__wrapped__")
    return is_plain and function.__globals__.get("__name__", "").endswith(f"_{name}")


def generate_methods(layer: Any, *args: Any, **kwargs: Any) -> None:
    """Gives the layer's class its generated `propagate` and `edge_updater`, as PyG's constructor does."""
    layer._set_jittable_templates(*args, **kwargs)


def sizes_of(layer: Any, edge_index: Any, size: Any) -> list[Any]:
    """The number of nodes that each row of `edge_index` counts, or None. Bad edges raise PyG's errors."""
    return layer._check_input(edge_index, size)


class _NeverKept(dict[str, str]):
    def __setitem__(self, key: str, value: str) -> None:
        pass


class NamesakeOfLayer(torch.nn.Module):
    """A base for a subclass that has the name of PyG's class.

    PyG keeps the classes' source by bare name, so the subclass would hide its namesake's signatures.
    """

    def _get_propagate_signature(self) -> Any:
        return _from_source(self.inspector, super()._get_propagate_signature)  # type: ignore[misc]

    def _get_edge_updater_signature(self) -> Any:
        return _from_source(self.inspector, super()._get_edge_updater_signature)  # type: ignore[misc]


def _from_source(inspector: Any, read: Callable[[], Any]) -> Any:
    inspector._source_dict = _NeverKept()
    try:
        return read()
    finally:
        inspector._source_dict = {}


def inspector_for(cls: type, inspector: Any) -> Any:
    """A copy of a layer's inspector, which names this class."""
    inspector = copy.copy(inspector)
    inspector._cls = cls
    return inspector


class KeepsPropagate:
    """A base for a subclass of `_plain_class`. What PyG generates goes to that class, and so replaces nothing here."""

    def _set_jittable_templates(self: Any, *args: Any, **kwargs: Any) -> None:
        plain = object.__new__(self._plain_class)
        vars(plain).update(vars(self))
        generate_methods(plain, *args, **kwargs)


class PartitionsWith:
    """A base for a ClusterData that has `parts_of(edge_index, nodes)` and `permuted(data, partition)`."""

    def _metis(self: Any, edge_index: Any, num_nodes: int) -> Any:
        return self.parts_of(edge_index, num_nodes)

    def _permute_data(self: Any, data: Any, partition: Any) -> Any:
        return self.permuted(data, partition)


class SamplesWith:
    """A base for a NeighborSampler that has `around(seeds by type, their times by type)`, for PyG's other samplers."""

    def _sample(self: Any, seed: Any, seed_time: Any = None, **kwargs: Any) -> Any:
        if isinstance(seed, dict):
            return self.around(seed, seed_time)
        return self.around({None: seed}, None if seed_time is None else {None: seed_time})


# pyg-lib's geometry: the flag in `torch_geometric.typing` that says whether each operator is there.
GEOMETRY_FLAGS = {name: f"WITH_{name.upper()}" for name in ("knn", "radius", "fps", "nearest", "grid_cluster")}
GEOMETRY_FLAGS |= {"graclus_cluster": "WITH_GRACLUS", "spline_basis": "WITH_SPLINE", "spline_weighting": "WITH_SPLINE"}
SEARCHING_LAYERS = ("edge_conv", "gravnet_conv", "x_conv")  # Modules that call `torch.ops.pyg.knn` themselves.


def _convolution_module(name: str) -> dict[str, Any]:
    return vars(importlib.import_module(f"torch_geometric.nn.conv.{name}"))


def supply_operator(name: str, operator: Any) -> None:
    """Puts an operator wherever PyG looks for pyg-lib's of this name and finds none."""
    if not hasattr(torch.ops.pyg, name):
        setattr(torch.ops.pyg, name, operator)
    if (spline := _convolution_module("spline_conv")).get(name, operator) is None:
        spline[name] = operator
    setattr(importlib.import_module("torch_geometric.typing"), GEOMETRY_FLAGS[name], True)


def supply_cloud_offsets(operator: Any) -> None:
    """For searches that are not pyg-lib's. PyG's own offsets would hide from them that a batch is not sorted."""
    if torch.ops.pyg.knn is getattr(torch.ops.gcnrt, "pyg_knn", None):
        for module in map(_convolution_module, SEARCHING_LAYERS):
            module["index2ptr"] = operator
        vars(importlib.import_module("torch_geometric.nn.pool"))["index2ptr"] = operator


def supply_search(function: Any) -> None:
    """TorchScript takes PyG's namesake for it. The layers of PyG 2.7 import it from torch-cluster, or else get it."""
    theirs = getattr(importlib.import_module("torch_geometric.nn.pool"), function.__name__)
    function.__prepare_scriptable__ = lambda: theirs
    for module in map(_convolution_module, SEARCHING_LAYERS):
        if module.get(function.__name__, function) is None:
            module[function.__name__] = function


class DrawsNodesWith:
    """A base for a GraphSAINTSampler that has `draw_nodes(size)`. A script's subclass may replace PyG's method."""

    def _sample_nodes(self: Any, batch_size: int) -> Any:
        return self.draw_nodes(batch_size)


def saint_nodes(sampler: Any, size: int) -> Any:
    return sampler._sample_nodes(size)


def is_data(value: Any) -> bool:
    """Whether it is a Data, a HeteroData or a Batch."""
    module = sys.modules.get("torch_geometric.data.data")
    return module is not None and isinstance(value, module.BaseData)


def graph_count(batch: Any) -> int | None:
    """As collation noted it. `num_graphs` would go on to infer one from `ptr` or `batch`."""
    return vars(batch._store).get("_num_graphs")


def set_collation(storage: Any, graphs: int, slices: Any, increments: Any) -> None:
    """Notes in a batch's first storage what `to_data_list` needs."""
    vars(storage).update(_num_graphs=graphs, _slice_dict=slices, _inc_dict=increments)


def collation_of(batch: Any, name: str) -> tuple[Any, Any]:
    """(where each graph's part of an attribute begins, what was added to each part), or Nones."""
    return batch._slice_dict.get(name), batch._inc_dict.get(name)


def set_node_counts(storage: Any, counts: list[int]) -> None:
    """For a batch of graphs that state their `num_nodes`."""
    storage._num_nodes, storage._mapping["num_nodes"] = counts, sum(counts)


def notes_on(storage: Any) -> dict[str, Any]:
    """A storage's private attributes, without those that merely reading it may add."""
    return {name: value for name, value in vars(storage).items() if name != "_cached_attr"}


def replace_notes(storage: Any, stand_in: Any) -> None:
    """All but those that lead to its values, its owner and its count of graphs."""
    vars(storage).update(dict.fromkeys(vars(storage).keys() - {"_mapping", "_parent", "_num_graphs"}, stand_in))


def cached_graphs(dataset: Any) -> list[Any] | None:
    """Those that an InMemoryDataset has separated so far, with None for the others."""
    return vars(dataset).get("_data_list")


def with_own_cache(dataset: Any) -> Any:
    """A shallow copy of an InMemoryDataset, whose reads leave the original's cache alone."""
    dataset = copy.copy(dataset)
    dataset._data_list = copy.copy(cached_graphs(dataset))
    return dataset
